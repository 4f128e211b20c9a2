"""Ordinary traffic from people's machines and from devices, including the kinds that look like attacks."""

import numpy as np

from fedids.training.synthetic.random_generator import Floats, Ints
from fedids.training.synthetic.scenario import Scenario
from fedids.training.synthetic.traffic import LEFT_OPEN, Traffic


def lookups(s: Scenario, times: Floats, clients: int | Ints, servers: int | Ints) -> Traffic:
    n, questions = len(times), s.pick(1, 1, 1, 2)
    sizes = (
        s.around(s.share(32, 55), s.share(0.03, 0.25), n),
        s.around(s.between(70, 600), s.share(0.2, 0.7), n),
    )
    dns = Traffic(s, times, clients, servers, 53).datagrams("dns", (questions, questions), sizes)
    return dns.datagrams("dns", (s.count(1, 4), 0), sizes, where=s.sometimes(0.5, 0.12))


def web(s: Scenario, times: Floats, clients: int | Ints, servers: int | Ints, port: int = 443) -> Traffic:
    """Connections as browsers and apps make them: all sizes, some unused, a few failed."""
    n, secure = len(times), port in (443, 8443)
    up = s.around(s.between(300, 3000), s.share(0.3, 1.2), n) + 500 * secure
    down = s.around(s.between(500, 60_000), s.share(0.5, 2), n)
    turns = np.ceil(s.around(s.between(1, 5), 0.6, n)) + 2 * secure
    seconds = np.minimum(s.around(s.between(0.1, 90), s.share(0.5, 1.5), n), 3000)
    flows = Traffic(s, times, clients, servers, port)
    flows.talk("tls" if secure else "http", (up, down), turns, seconds)
    if secure:
        flows.talk("tls", (517, s.nearly(s.between(150, 5000), n)), 2, seconds, s.sometimes(0.4, 0.4))
        packets = (turns + down // 9000 + 2, turns + down // 1200 + 2)
        flows.datagrams("quic", packets, (s.around(450.0, 0.4, n), 900), seconds, s.sometimes(0.4, 0.6))
    flows.empty(s.sometimes(0.5, 0.25), seconds=s.pick(0, 5, 10, 30))
    flows.stray((s.count(1, 6), s.pick(0, 1, 2)), (s.pick(0, 31, 85), 0), s.sometimes(0.4, 0.12))
    return flows.silent(s.sometimes(0.4, 0.1), s.count(1, 6)).refused(s.sometimes(0.2, 0.05))


def browsing(s: Scenario) -> list[Traffic]:
    """One user, an office, or many users behind one NAT address; directly or through a proxy."""
    users = s.pick(1, 1, s.count(2, 400))
    rate = s.between(0.1, 5) if users == 1 else users * s.between(0.02, 0.4)
    n = s.fitting(rate)
    times = s.in_bursts(n, rate, s.count(3, 60), s.between(0.3, 10))
    clients: int | Ints = s.host() if users == 1 or s.chance(0.5) else s.inside(users)[s.favourites(users, n)]
    if s.chance(0.15):
        return [web(s, times, clients, s.host(), s.pick(3128, 8080, 443, 1080, 8443))]
    sites = s.outside(s.count(8, 60) * users)
    servers = np.repeat(sites[s.favourites(len(sites), n)], s.pick(1, 1, 2, 3, 6))[:n]
    clients = np.broadcast_to(clients, n)
    plain, asked = s.mask(s.pick(0.03, 0.2, 0.9), n), s.mask(s.share(0, 1), n)
    return [
        web(s, times[~plain], clients[~plain], servers[~plain]),
        web(s, times[plain], clients[plain], servers[plain], 80),
        lookups(s, times[asked] - 0.02, clients[asked], s.host()),
    ]


def page_load(s: Scenario) -> list[Traffic]:
    """Dozens of connections to one server at once: a page without keep-alive, a download, a VPN's proxy."""
    n = s.count(10, 200)
    times = s.in_bursts(n, s.between(1, 40), s.count(4, 30), s.between(0.02, 2))
    return [web(s, times, *s.pair(), s.pick(80, 80, 443, 443, 8080))]


def any_application(s: Scenario) -> list[Traffic]:
    """A protocol made up on the spot, so that being unfamiliar is not taken for being hostile."""
    rate = s.between(0.02, 8)
    n = min(s.fitting(rate), s.count(10, 3000))
    servers, ports = s.hosts(s.count(1, 60)), s.integers(1, s.pick(1023, 10_000, 65535), s.count(1, 8))
    flows = Traffic(s, s.somehow(n, rate), s.host(), s.among(servers, n), s.among(ports, n))
    spread, seconds = s.share(0.3, 1.5), s.around(s.between(0.05, 100), 1, n)
    turns = np.ceil(s.around(s.between(0.5, 40), spread, n))
    each = (s.around(s.between(20, 900), spread / 2, n), s.around(s.between(20, 1200), spread / 2, n))
    if s.chance(0.5):
        flows.talk(s.pick("failed", "tls", "", "http"), (each[0] * turns, each[1] * turns), turns, seconds)
        return [flows.silent(s.sometimes(0.4, 0.25), s.count(1, 5))]
    if s.chance(0.4):
        flows.from_port(s.count(1024, 65535))
    flows.datagrams("failed", (turns, turns), each, seconds * (turns > 1))
    return [flows.datagrams("failed", (s.count(1, 5), 0), each, where=s.sometimes(0.6, 0.4))]


def peer_to_peer(s: Scenario) -> list[Traffic]:
    """File sharing, a blockchain or an old Skype: hundreds of peers on their own ports, many of them gone."""
    rate, host, own_port = s.between(0.3, 40), s.host(), s.count(4000, 65000)
    n = s.fitting(rate)
    peers = s.outside(max(int(n * s.share(0.4, 3)), 3))
    ports = s.integers(*s.pick((1025, 65535), (1025, 65535), (40001, 40040)), len(peers))
    usual, gone = s.pick(own_port, 6881, 6346, 30303, 8333, 51413), s.share(0.15, 0.92)
    ports[s.mask(s.pick(s.share(0, 0.5), s.share(0, 0.5), 0.9), len(peers))] = usual
    gone = min(gone, 0.6) if np.mean(ports == usual) > 0.6 else gone
    parts = []
    for tcp, share in ((False, s.pick(1, 1, 1, 0.1)), (True, s.between(0.05, 1))):
        m = int(n * share) + 1
        who = s.integers(0, len(peers) - 1, m)
        flows = Traffic(s, s.somehow(m, rate * share), host, peers[who], ports[who])
        turns, seconds = np.ceil(s.around(s.between(1, 12), 1, m)), s.around(s.between(1, 40), 1.3, m)
        if tcp:
            sizes = (turns * s.around(150.0, 0.8, m), turns * s.around(s.between(60, 9000), 1.3, m))
            flows.talk(s.pick("failed", ""), sizes, turns, seconds)
            dead = s.mask(gone, m)
            flows.silent(dead, s.count(1, 6)).refused(dead & s.mask(s.share(0.05, 0.6), m), s.pick(1, 1, 3))
        else:
            each = (s.around(s.between(20, 140), s.share(0, 0.4), m), s.around(s.between(30, 400), 0.5, m))
            app, tries = s.pick("failed", "failed", "bittorrent-dht"), s.integers(1, s.count(1, 4), m)
            flows.from_port(own_port).datagrams(app, (turns, turns), each, seconds * (turns > 1))
            flows.datagrams(app, (tries, 0), each, (tries - 1) * s.between(1, 20), gone)
        parts.append(flows)
    m = int(n * s.between(0.02, 0.7)) + 1
    callers = Traffic(s, s.at_random(m, rate * m / n), s.outside(m), host, own_port)
    each = (s.around(90.0, 0.4, m), s.around(250.0, 0.5, m))
    callers.datagrams("failed", (1, 1), each).datagrams(
        "failed", (s.count(1, 3), 0), each, where=s.share(0, 0.5)
    )
    return [*parts, callers]


def calls(s: Scenario) -> list[Traffic]:
    """Voice and video: candidate addresses tried on several ports, and media on a new port for each call."""
    host, relays = s.host(), s.hosts(s.count(1, 12))
    n, ports = s.count(6, 80), s.integers(1024, 65535, s.count(2, 10))
    times = s.in_bursts(n, s.between(0.1, 10), s.count(4, 20), s.between(0.05, 2))
    checks = Traffic(s, times, host, s.among(relays, n), s.among([3478, 19302, 443, *ports], n))
    tries, each = s.integers(1, s.count(2, 30), n), (s.kinds(80, n), s.kinds(80, n))
    checks.from_port(s.among(s.integers(49152, 65535, s.count(1, 8)), n))
    checks.datagrams("failed", (tries, tries * s.mask(s.share(0.2, 0.9), n)), each, tries * s.share(0.1, 2))
    rate = s.between(0.01, 3)
    n = s.fitting(rate)
    seconds = s.around(s.between(5, 200), 1, n)
    media = Traffic(s, s.at_random(n, rate), host, int(relays[0]), s.integers(5000, 16000, n) * 2)
    packets = seconds * np.where(s.mask(s.pick(0, 0.5), n), 0.2, 50) + 1
    return [checks, media.datagrams("failed", (packets, packets * s.pick(0, 1, 1)), (172, 172), seconds)]


def latency_checks(s: Scenario) -> list[Traffic]:
    """A VPN client, a game or a resolver list measures every server that it knows. Most answer."""
    servers, rounds = s.outside(s.count(10, 300)), s.count(1, 4)
    n, alive = len(servers) * rounds, s.share(0.75, 1)
    port = s.pick(443, 443, 53, 123, 1194, 51820, 27015, 80, s.count(1024, 60000))
    flows = Traffic(s, s.somehow(n, s.between(1, 300)), s.host(), np.tile(servers, rounds), port)
    kind = s.pick("ping", "udp", "udp", "tls", "tcp")
    if kind == "ping":
        return [flows.pings(s.count(1, 5), s.pick(56, 32, 16), alive)]
    if kind == "udp":
        each = (s.nearly(s.between(16, 1300), n), s.nearly(s.between(16, 400), n))
        return [flows.datagrams(s.pick("failed", "quic"), (1, s.mask(alive, n) * 1), each)]
    if kind == "tls":
        return [flows.talk("tls", (s.nearly(700, n), s.around(4500.0, 0.3, n)), 3, 0.3).silent(1 - alive, 2)]
    return [flows.empty().silent((1 - alive) / 3, 2)]


def domain_logon(s: Scenario) -> list[Traffic]:
    """Windows machines use a dozen ports of their controllers, and open many short file-sharing sessions."""
    machines = s.inside(s.pick(1, s.count(2, 300)))
    rate = len(machines) * s.between(0.01, 0.5)
    n, controller = s.fitting(rate), s.host()
    services = {
        88: "krb5",
        135: "dcerpc",
        389: "failed",
        445: "smb",
        3268: "failed",
        49667: "dcerpc",
        636: "tls",
    }
    parts = []
    for port, app in services.items():
        m = int(n * s.share(0.02, 0.3)) + 1
        times = s.in_bursts(m, rate * m / n, s.count(1, 6), 0.5)
        flows = Traffic(s, times, s.among(machines, m), controller, port)
        if port in (88, 135):
            parts.append(flows.talk(app, (s.kinds(600, m), s.kinds(700, m)), 1 + (port == 135), 0.01))
        else:
            sizes = (s.around(4000.0, 0.7, m) + 1500, s.around(4000.0, 1.3, m))
            parts.append(flows.talk(app, sizes, np.ceil(s.around(12.0, 0.6, m)), s.around(10.0, 1, m)))
    return parts


def waiting_for_news(s: Scenario) -> list[Traffic]:
    """Long polls, web sockets and keep-alives: idle for minutes, like a slow HTTP attack, but answered."""
    rate = s.between(0.02, 3)
    n, (client, server) = s.fitting(rate), s.pair()
    clients = client if s.chance(0.5) else s.among(s.hosts(s.count(2, 300)), n)
    port, app = s.pick((80, "http"), (8080, "http"), (443, "tls"), (1883, "mqtt"), (5222, "failed"))
    turns = np.ceil(s.around(s.between(1, 20), s.share(0, 0.8), n))
    sizes = (s.kinds(500, n) + turns * s.between(6, 400), s.kinds(500, n) + 150 + turns * s.between(20, 600))
    seconds = s.around(s.between(20, 400), s.share(0.02, 1), n)
    flows = Traffic(s, s.somehow(n, rate), clients, server, port)
    return [flows.talk(app, sizes, turns, seconds, ending=s.pick(None, LEFT_OPEN))]
