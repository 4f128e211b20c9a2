"""Ordinary traffic that fails or goes unanswered, as scans and floods do."""

import numpy as np

from fedids.training.synthetic.scenario import Scenario
from fedids.training.synthetic.traffic import Traffic


def retrying(s: Scenario) -> list[Traffic]:
    """Clients keep trying a service that is down."""
    clients = s.pick(1, s.count(2, 150), s.count(15, 150))
    rate = min(s.between(0.01, 8) * clients, s.between(8, 60))
    n = s.fitting(rate)
    hosts = s.inside(clients)
    sources = s.host() if clients == 1 else s.among(hosts, n) if s.chance(0.5) else np.resize(hosts, n)
    ports = [s.pick(443, 80, 445, 22, 3306, 5432, 1883, 502, 389, 53, 8080, s.count(1024, 60000))]
    ports += list(s.integers(80, 10_000, s.pick(0, 0, 0, 1, 3)))
    servers = [s.host(), *s.hosts(s.pick(0, 0, 1, 3))]
    flows = Traffic(s, s.somehow(n, rate), sources, s.among(servers, n), s.among(ports, n))
    if rate > 2 or clients > 10:  # Small devices, whose SYNs are as bare as forged ones, are not this quick.
        flows.syn = max(flows.syn, 52)
    if rate < 10 and s.chance(0.25):
        tries = s.count(1, 7)
        return [flows.datagrams("failed", (tries, 0), (s.nearly(s.between(20, 500), n), 0), 2 * tries - 2)]
    return [flows.refused(tries=s.pick(1, 1, 3)) if s.chance(0.5) else flows.silent(tries=s.count(1, 7))]


def cut_off(s: Scenario) -> list[Traffic]:
    """A machine whose way out is down or filtered: its lookups and its usual sites all fail."""
    rate, host = s.between(0.05, 2), s.host()
    n = min(s.fitting(rate), 600)
    sites, tries = s.outside(s.count(3, 35)), s.integers(2, s.count(2, 7), n)
    ports = s.among([443] * s.count(3, 20) + [80, s.pick(5228, 5223, 8883, 993)], n)
    flows = Traffic(s, s.somehow(n, rate), host, sites[s.favourites(len(sites), n)], ports).silent(
        tries=tries
    )
    dns = Traffic(s, s.somehow(n, rate * s.between(1, 5)), host, s.among(s.hosts(s.count(1, 3)), n), 53)
    tries = s.integers(1, s.count(1, 7), n)
    return [flows, dns.datagrams("dns", (tries, 0), (s.around(36.0, 0.2, n), 0), 3 * tries - 3)]


def discovery(s: Scenario) -> list[Traffic]:
    """mDNS, SSDP, LLMNR, NetBIOS and DHCP on a LAN of any size, and the answers that come by unicast."""
    hosts, parts = s.inside(s.count(1, 1500)), []
    for _ in range(s.count(1, 4)):
        port = s.pick(5353, 1900, 5355, 137, 138, 67, 3702, 17500, 47808, s.count(1024, 60000))
        rate = min(len(hosts) * s.between(0.005, 2), 40)
        n = s.fitting(rate) // 2 + 1
        flows = Traffic(s, s.somehow(n, rate), s.among(hosts, n), s.group_address(), port)
        if port in (5353, 137, 138, 17500, 47808):
            flows.from_port(port)
        packets = np.ceil(s.around(s.between(0.5, 8), s.share(0, 1), n))
        each = (s.around(s.between(25, 500), s.share(0, 0.5), n), 0)
        parts.append(flows.datagrams("dhcp" if port == 67 else "failed", (packets, 0), each, packets - 1))
    devices, searches = hosts[: s.count(1, 40)], s.count(1, 20)
    n = len(devices) * searches
    times = np.repeat(s.steadily(searches, s.between(0.005, 0.1)), len(devices)) + s.rng.random(n) * 3
    asked_from = np.repeat(s.integers(32768, 65535, searches), len(devices))
    answers = Traffic(s, times, np.tile(devices, searches), s.host(), asked_from).from_port(
        s.pick(1900, 3702, 137)
    )
    return [*parts, answers.datagrams("failed", (s.integers(1, 6, n), 0), (s.kinds(330, n), 0), 1)]


def broadcast_polling(s: Scenario) -> list[Traffic]:
    """A controller is asked by broadcast from a new port each time, and answers each of those ports."""
    rate, port = s.between(0.2, 8), s.count(1024, 48000)
    n, (asker, device) = s.fitting(rate), s.pair()
    times, group = s.somehow(n, rate), s.group_address()
    asked = Traffic(s, times, asker, group, port).from_rising_ports(s.pick(49152, 32768))
    answers = Traffic(s, times + 0.003, device, s.pick(asker, group), asked.flows["src_port"]).from_port(port)
    return [
        asked.datagrams("failed", (1, 0), (s.kinds(s.between(20, 100), n), 0)),
        answers.datagrams("failed", (1, 0), (s.kinds(s.between(40, 800), n), 0)),
    ]


def traceroute(s: Scenario) -> list[Traffic]:
    n = s.count(12, 90)
    flows = Traffic(s, s.somehow(n, s.between(1, 200)), *s.pair(), 33434 + np.arange(n))
    return [flows.datagrams("failed", (1, s.mask(s.share(0.2, 1), n) * 1), (s.pick(32, 24, 12), 40))]


def already_open(s: Scenario) -> list[Traffic]:
    """What a sensor sees when it starts: connections without their beginning, either way round."""
    n = min(s.count(5, 1500), s.limit)
    near, far = [s.host(), *s.inside(s.count(1, 40) - 1)], s.hosts(s.count(1, n))
    ports = s.among([443, *s.integers(20, s.pick(1023, 10_000, 50_000), s.count(1, 12))], n)
    ends = [s.among(near, n), s.among(far, n)][:: s.pick(1, -1)]
    high, turned = s.integers(s.pick(1024, 32768, 49152), 65535, n), s.mask(s.share(0.1, 0.6), n)
    times = s.rng.exponential(s.between(0.3, 30), n)
    flows = Traffic(
        s, times, np.where(turned, *ends), np.where(turned, *ends[::-1]), np.where(turned, high, ports)
    )
    packets = np.ceil(s.around(s.between(1, 60), 1.5, n))
    data = packets * s.mask(s.share(0.4, 1), n)
    payload = (data * s.around(60.0, 1, n), data * s.around(100.0, 1.2, n))
    flows.from_port(np.where(turned, ports, high)).stray(
        (packets, np.ceil(packets * s.share(0.5, 1))), payload
    )
    return [flows.lasting(np.minimum(packets - 1, 60) * s.share(0.2, 5))]
