"""Whole scenes: who is in them, and for how long. The same seed always gives the same scene."""

from collections.abc import Callable, Iterable
from itertools import cycle
from typing import NamedTuple

import numpy as np

from fedids.sidecar.eve.flows import Flows, in_start_order, join
from fedids.training.synthetic import (
    clients,
    floods,
    guessing,
    jobs,
    look_alikes,
    oddities,
    operations,
    scans,
    servers,
    web_attacks,
)
from fedids.training.synthetic.random_generator import Ints
from fedids.training.synthetic.scenario import Scenario, is_inside, moved_outside
from fedids.training.synthetic.sensor import Sensor
from fedids.training.synthetic.traffic import Draft, Traffic

Actor = Callable[[Scenario], list[Traffic]]

# How often each actor is drawn, relative to the others.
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
    servers.internet_noise: 1.3,
    jobs.ssh_jobs: 4,
    jobs.service_jobs: 3.5,
    jobs.web_logins: 1.3,
    jobs.form_logins: 0.7,
    jobs.mistyping: 1.2,
    look_alikes.time_client: 0.7,
    look_alikes.mesh_vpn: 0.9,
    look_alikes.neighbours: 0.9,
    look_alikes.scraping: 1,
    look_alikes.pinging: 0.6,
    look_alikes.kept_alive_calls: 1.3,
    look_alikes.missing_page: 0.6,
    look_alikes.downloads: 0.7,
}
ATTACKS: dict[Actor, float] = {
    scans.port_scan: 5,
    scans.host_sweep: 4,
    floods.syn_flood: 3,
    floods.packet_flood: 1,
    floods.udp_flood: 2,
    floods.query_flood: 0.9,
    floods.reflection: 2,
    floods.request_flood: 2,
    floods.slow_http: 1.5,
    floods.ping_flood: 0.8,
    guessing.login_guessing: 9,
    guessing.web_guessing: 2.5,
    web_attacks.web_scan: 1.6,
    web_attacks.kept_alive_flood: 1,
    web_attacks.spam_run: 0.8,
}
# Without their answers, these are sweeps and floods to any eye. Calling them clean would hide real ones.
_NEED_ANSWERS = (
    clients.latency_checks,
    oddities.traceroute,
    operations.monitoring,
    servers.resolver,
    servers.udp_server,
    look_alikes.scraping,
)
_ORDINARY_ONE_WAY = {actor: weight for actor, weight in ORDINARY.items() if actor not in _NEED_ANSWERS}
# How often an actor's destinations come from DNS, where that is not the usual 35%.
_NAMED: dict[Actor, float] = {
    **dict.fromkeys((clients.browsing, clients.page_load, servers.crawler, servers.mail), 0.85),
    **dict.fromkeys((look_alikes.time_client, look_alikes.downloads, web_attacks.spam_run), 0.8),
    **dict.fromkeys((clients.peer_to_peer, look_alikes.mesh_vpn, servers.resolver, oddities.discovery), 0),
    **dict.fromkeys((scans.host_sweep, floods.reflection, floods.packet_flood, servers.internet_noise), 0),
}
# What nobody does across the internet.
_ONLY_INSIDE = (
    clients.domain_logon,
    look_alikes.neighbours,
    look_alikes.scraping,
    oddities.broadcast_polling,
    oddities.discovery,
    oddities.retrying,
    operations.monitoring,
    servers.back_end,
)
_IPV6_SHARE = 0.1
_SMALL_SCENE, _NETWORK = 0, 1  # Parts of the seed, so that no network repeats a training scene's draws.


class Scene(NamedTuple):
    flows: Flows  # In start order. Each has its `label`.
    actors: list[Actor]


def actor_indices(flows: Flows) -> Ints:
    """For each flow, the place in `actors` of the actor that made it."""
    places: Ints = flows["flow_id"].astype(np.int64) >> 32
    return places


def small_scene(*seed: int, count: int = 8, limit: int = 30_000) -> Scene:
    """A few actors, a third of them hostile, for seconds or for hours, before a sensor with any quirk."""
    scenario = Scenario(_SMALL_SCENE, *seed)
    sensor = Sensor.any(scenario)
    scenario.seconds, scenario.reuse = scenario.between(20, 20_000), scenario.pick(0, 0.15, 0.5)
    ordinary = _ORDINARY_ONE_WAY if sensor.view in ("clients only", "split") else ORDINARY
    actors = [scenario.weighted(ATTACKS if scenario.chance(0.36) else ordinary) for _ in range(count)]
    drafts = []
    for actor in actors:
        scenario.limit = scenario.count(100, limit if scenario.chance(0.25) else min(limit, 1500))
        drafts.append(_play(scenario, actor))
    return _logged(actors, drafts, sensor)


def network(seed: int, seconds: float, rate: float, attacks: Iterable[Actor] = ()) -> Scene:
    """Every kind of ordinary traffic, at about `rate` flows a second in all, with these attacks among it."""
    scenario = Scenario(_NETWORK, seed)
    scenario.seconds, scenario.reuse = seconds, 0.1
    wanted, made = seconds * rate, 0
    actors: list[Actor] = []
    drafts = []
    for actor in cycle(sorted(ORDINARY, key=lambda _: scenario.rng.random())):
        if made >= wanted:
            break
        scenario.limit = scenario.count(wanted / 1000 + 20, wanted / 20 + 20)
        draft = _play(scenario, actor)
        drafts.append(draft[(draft["start"] >= 0) & (draft["start"] < seconds)])
        actors.append(actor)
        made += len(drafts[-1])
    scenario.limit = 3000
    for actor in attacks:
        drafts.append(_play(scenario, actor))
        actors.append(actor)
    return _logged(actors, drafts, Sensor())


def _play(scenario: Scenario, actor: Actor) -> Draft:
    scenario.ipv6 = scenario.chance(_IPV6_SHARE)
    draft = join([part.flows for part in actor(scenario)])
    if actor not in _ONLY_INSIDE and (is_inside(draft["src"]) & is_inside(draft["dest"])).all():
        side = scenario.weighted({"": 5, "src": 5 if actor in ATTACKS else 1.5, "dest": 1.5})
        if side:
            draft[side] = moved_outside(draft[side])
    if scenario.chance(_NAMED.get(actor, 0.35)):
        draft["named"] = scenario.mask(scenario.pick(1, scenario.share(0.6, 1)), len(draft)) & is_inside(
            draft["src"]
        )
    return draft


def _logged(actors: list[Actor], drafts: list[Draft], sensor: Sensor) -> Scene:
    for index, draft in enumerate(drafts):
        draft["flow_id"] = (index << 32) + 1 + np.arange(len(draft))
    return Scene(in_start_order(sensor.log(join(drafts))) if drafts else join([]), actors)
