"""Whole scenes: who is in them, and for how long. The same seed always gives the same scene."""

from collections.abc import Callable, Iterable
from itertools import cycle
from typing import NamedTuple

import numpy as np

from fedids.sidecar.eve.flows import Flows, in_start_order, join
from fedids.training.generator import clients, floods, guessing, oddities, operations, scans, servers
from fedids.training.generator.dice import Ints
from fedids.training.generator.sensor import Sensor
from fedids.training.generator.stage import Stage
from fedids.training.generator.traffic import Draft, Traffic

Actor = Callable[[Stage], list[Traffic]]

# How often each actor is cast, relative to the others.
ORDINARY: dict[Actor, float] = {
    clients.browsing: 3,
    clients.page_load: 1.5,
    clients.any_application: 3,
    clients.peer_to_peer: 3,
    clients.calls: 1,
    clients.latency_checks: 1.5,
    oddities.retrying: 2.5,
    oddities.cut_off: 1,
    oddities.discovery: 1.5,
    oddities.broadcast_polling: 0.7,
    oddities.traceroute: 0.4,
    clients.domain_logon: 0.7,
    oddities.already_open: 2,
    clients.waiting_for_news: 1,
    servers.web_server: 1.5,
    servers.dns_server: 1.5,
    servers.resolver: 0.7,
    servers.udp_server: 1,
    servers.telemetry: 1,
    servers.mail: 1,
    servers.back_end: 2,
    servers.intranet_logins: 0.6,
    operations.monitoring: 2.5,
    operations.polling: 3,
    operations.fast_polling: 1,
    operations.configuration_run: 1.2,
    operations.remote_work: 1.2,
    operations.scheduled_login: 0.7,
    operations.file_transfer: 0.8,
    servers.crawler: 0.4,
    servers.internet_noise: 0.7,
}
ATTACKS: dict[Actor, float] = {
    scans.port_scan: 5,
    scans.host_sweep: 4,
    floods.syn_flood: 3,
    floods.packet_flood: 1,
    floods.udp_flood: 2,
    floods.query_flood: 0.4,
    floods.reflection: 2,
    floods.request_flood: 2,
    floods.slow_http: 1.5,
    guessing.login_guessing: 6,
    guessing.web_guessing: 1.7,
}
# Without their answers, these are sweeps and floods to any eye. Teaching otherwise would hide real ones.
_NEED_ANSWERS = (
    clients.latency_checks,
    oddities.traceroute,
    operations.monitoring,
    servers.resolver,
    servers.udp_server,
)
_ORDINARY_ONE_WAY = {actor: weight for actor, weight in ORDINARY.items() if actor not in _NEED_ANSWERS}
_IPV6_SHARE = 0.1
_SMALL_SCENE, _NETWORK = 0, 1  # Parts of the seed, so that no network repeats a training scene's draws.


class Scene(NamedTuple):
    flows: Flows  # In start order. `tag` is the class.
    cast: list[Actor]


def roles(flows: Flows) -> Ints:
    """For each flow, the place in the cast of the actor that made it."""
    places: Ints = flows["flow_id"].astype(np.int64) >> 32
    return places


def small_scene(*seed: int, actors: int = 8, limit: int = 30_000) -> Scene:
    """A few actors, a third of them hostile, for seconds or for hours, before a sensor with any quirk."""
    stage = Stage(_SMALL_SCENE, *seed)
    sensor = Sensor.any(stage)
    stage.seconds, stage.reuse = stage.between(20, 20_000), stage.pick(0, 0.15, 0.5)
    ordinary = _ORDINARY_ONE_WAY if sensor.view in ("clients only", "split") else ORDINARY
    cast = [stage.weighted(ATTACKS if stage.chance(0.36) else ordinary) for _ in range(actors)]
    drafts = []
    for actor in cast:
        stage.limit = stage.count(100, limit if stage.chance(0.25) else min(limit, 1500))
        drafts.append(_play(stage, actor))
    return _logged(cast, drafts, sensor)


def network(seed: int, seconds: float, rate: float, attacks: Iterable[Actor] = ()) -> Scene:
    """Every kind of ordinary traffic, at about `rate` flows a second in all, with these attacks among it."""
    stage = Stage(_NETWORK, seed)
    stage.seconds, stage.reuse = seconds, 0.1
    wanted, made = seconds * rate, 0
    cast: list[Actor] = []
    drafts = []
    for actor in cycle(sorted(ORDINARY, key=lambda _: stage.rng.random())):
        if made >= wanted:
            break
        stage.limit = stage.count(wanted / 1000 + 20, wanted / 20 + 20)
        draft = _play(stage, actor)
        drafts.append(draft[(draft["start"] >= 0) & (draft["start"] < seconds)])
        cast.append(actor)
        made += len(drafts[-1])
    stage.limit = 3000
    for actor in attacks:
        drafts.append(_play(stage, actor))
        cast.append(actor)
    return _logged(cast, drafts, Sensor())


def _play(stage: Stage, actor: Actor) -> Draft:
    stage.ipv6 = stage.chance(_IPV6_SHARE)
    return join([part.flows for part in actor(stage)])


def _logged(cast: list[Actor], drafts: list[Draft], sensor: Sensor) -> Scene:
    for role, draft in enumerate(drafts):
        draft["flow_id"] = (role << 32) + 1 + np.arange(len(draft))
    return Scene(in_start_order(sensor.log(join(drafts))) if drafts else join([]), cast)
