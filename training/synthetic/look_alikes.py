"""Ordinary traffic that real networks have shown to look like sweeps and floods."""

import numpy as np

from fedids.training.synthetic.scenario import Scenario
from fedids.training.synthetic.traffic import Traffic


def _rounds(s: Scenario, targets: int, period: float) -> tuple[np.ndarray, np.ndarray]:
    """The times of trying some targets again and again, and which target each is."""
    rounds = int(np.clip(s.seconds / period, 2, s.limit / targets + 2))
    which = np.tile(np.arange(targets), rounds)
    offsets = s.rng.random(targets) * period * s.pick(1, s.between(0.001, 0.3))
    return np.repeat(np.arange(rounds) * period, targets) + offsets[which] + s.rng.random(
        len(which)
    ) * 0.05, which


def time_client(s: Scenario) -> list[Traffic]:
    """An NTP client goes through a pool that the firewall does not let it reach."""
    pool = s.outside(s.count(4, 150))
    n = min(len(pool) * s.count(1, 12), s.limit)
    flows = Traffic(s, s.somehow(n, s.between(0.002, 0.5)), s.host(), s.among(pool, n), 123)
    tries = s.integers(1, s.count(1, 8), n)
    flows.from_port(123 if s.chance(0.5) else flows.flows["src_port"])
    return [
        flows.datagrams("ntp", (tries, tries * s.mask(s.sometimes(0.5, 0.6), n)), (48, 48), (tries - 1) * 8)
    ]


def mesh_vpn(s: Scenario) -> list[Traffic]:
    """It tries every address that its peers have told it, from its one port. Most are out of reach."""
    peers, port = s.hosts(s.count(5, 120)), s.pick(41641, 9993, 51820, 4242, s.count(10_000, 65_000))
    times, which = _rounds(s, len(peers), s.between(20, 900))
    n, tries = len(times), s.integers(1, s.count(1, 12), len(times))
    ports = np.where(s.mask(s.sometimes(0.5, 0.4), len(peers)), s.integers(1024, 65535, len(peers)), port)
    flows = Traffic(s, times, s.host(), peers[which], ports[which]).from_port(port)
    alive = s.mask(s.sometimes(0.6, 0.4), len(peers))[which]
    each = s.nearly(s.between(60, 200), n), s.nearly(s.between(60, 200), n)
    return [flows.datagrams("failed", (tries, tries * alive), each, (tries - 1) * s.between(1, 5))]


def neighbours(s: Scenario) -> list[Traffic]:
    """A desktop asks a handful of machines for their names, their shares or their toner."""
    hosts, host, parts = s.inside(s.count(3, 14)), s.host(), list[Traffic]()
    for port, app in [(137, "failed"), (161, "snmp"), (445, ""), (7680, ""), (0, "")]:
        if s.chance(0.5) or (not port and not parts):
            times, which = _rounds(s, len(hosts), s.between(30, 3000))
            flows, alive = (
                Traffic(s, times, host, hosts[which], port),
                s.mask(s.sometimes(0.5, 0.6), len(hosts))[which],
            )
            tries = s.count(1, 4)
            if app:
                flows.from_port(137 if port == 137 else s.count(49152, 65535))
                parts.append(
                    flows.datagrams(app, (tries, tries * alive), (s.between(40, 80), 150), tries - 1)
                )
            else:
                parts.append(
                    flows.silent(tries=tries).refused(alive) if port else flows.pings(tries, 32, alive)
                )
    return parts


def scraping(s: Scenario) -> list[Traffic]:
    """Prometheus and its like fetch from every target on a timer, the dead ones too."""
    hosts = s.inside(s.count(10, 400))
    times, which = _rounds(s, len(hosts), s.pick(5, 10, 15, 15, 30, 60))
    dead, n = s.mask(s.share(0.03, 0.45), len(hosts))[which], len(times)
    flows = Traffic(s, times, s.host(), hosts[which], s.pick(9100, 9100, 9182, 8080, 80, s.count(9000, 9999)))
    flows.talk("http", (s.nearly(s.between(100, 350), n), s.around(s.between(300, 60_000), 0.2, n)), 1, 0.1)
    flows.showing(new_paths=np.arange(n) < len(hosts), not_found=0, posts=0, login_requests=0)
    return [flows.silent(dead, s.count(1, 4)) if s.chance(0.5) else flows.refused(dead)]


def pinging(s: Scenario) -> list[Traffic]:
    """A ping that someone left running, or a test of a link."""
    n, seconds = s.count(1, 6), s.between(5, 80_000)
    flows = Traffic(s, s.at_random(n, 0.01), s.host(), s.hosts(n), 0)
    count = max(int(seconds * s.pick(1, 1, 1, 0.2, 5, s.between(0.03, 10))), 1)
    return [flows.pings(count, s.pick(56, 56, 32, 1472), s.pick(1.0, 1.0, 0.0), seconds)]


def kept_alive_calls(s: Scenario) -> list[Traffic]:
    """A proxy, a crawler or an application's pool: many requests on each of a few connections."""
    n, (client, server) = s.count(1, 150), s.pair()
    polling = s.chance(0.3)
    rate = s.between(0.05, 15 if polling else 400)
    asked = np.ceil(np.minimum(s.around(s.between(10, 5000), s.share(0.2, 1), n), rate * 40_000)).astype(
        np.int64
    )
    flows = Traffic(
        s,
        s.somehow(n, s.between(0.005, 3) / (1 + 5 * polling)),
        client,
        server,
        s.pick(80, 8080, 9200, s.count(1024, 10_000)),
    )
    sizes = asked * s.around(s.between(100, 2000), 0.2, n), asked * s.around(s.between(150, 30_000), 0.4, n)
    flows.talk("http", sizes, asked, asked / rate)
    calls = not polling and s.chance(0.5)
    posts = s.rng.binomial(asked, s.share(0.4, 1) * calls)
    new = s.rng.binomial(
        asked, 0 if polling else s.pick(0, s.between(0.01, 1)) if calls else s.between(0.02, 1)
    )
    missing = s.rng.binomial(asked, s.sometimes(0.5, 0.25)) if s.chance(0.9) else asked * (new < asked / 20)
    return [flows.showing(posts=posts, new_paths=new, not_found=missing, login_requests=0)]


def missing_page(s: Scenario) -> list[Traffic]:
    """A monitor or an app keeps asking for a page or two that are gone."""
    rate, each = s.between(0.02, 20), s.pick(1, 1, s.count(2, 300))
    n = s.fitting(rate / each)
    flows = Traffic(s, s.somehow(n, rate / each), *s.pair(), s.pick(80, 8080, s.count(1024, 10_000)))
    flows.talk("http", (each * s.between(70, 500), each * s.between(130, 3000)), each, (each - 0.9) / rate)
    return [flows.showing(not_found=each, new_paths=np.arange(n) < s.count(1, 3), posts=0, login_requests=0)]


def downloads(s: Scenario) -> list[Traffic]:
    """A package manager, a tile viewer or a download manager opens hundreds of connections at once."""
    n, (client, server) = s.count(40, 1500), s.pair()
    port, app = s.pick((80, "http"), (443, "tls"))
    flows = Traffic(s, s.somehow(n, s.between(5, 400)), client, server, port)
    sizes = (
        s.around(s.between(150, 900) + 500 * (app == "tls"), 0.05, n),
        s.around(s.between(20_000, 3e6), s.share(0.2, 1.5), n),
    )
    flows.talk(app, sizes, 1 if app == "http" else 3, s.around(s.between(0.05, 20), 0.7, n))
    return [flows.showing(new_paths=app == "http", posts=0, login_requests=0)]
