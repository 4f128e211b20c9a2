"""Port scans and host sweeps, as nmap, masscan, zmap, hping3, scripts and worms make them."""

import numpy as np

from fedids.sidecar.eve.flows import SCTP, Mask
from fedids.training.synthetic.random_generator import Floats, Ints
from fedids.training.synthetic.scenario import Scenario
from fedids.training.synthetic.traffic import Traffic

_POPULAR = (80, 23, 443, 21, 22, 25, 3389, 110, 445, 139, 143, 53, 135, 3306, 8080, 1723, 111, 995, 993, 5900)
_POPULAR_UDP = (53, 161, 123, 137, 1900, 5060, 69, 500, 1434, 11211, 40125, 5353)


def _ports(s: Scenario, size: int) -> Ints:
    """A range of ports, or a list of likely ones, of which the best known come first."""
    if s.chance(0.3):
        ports = s.pick(1, 1, 1, 0, 20, s.count(1, 60_000)) + np.arange(size)
        return (ports if s.chance(0.6) else s.rng.permutation(ports)) % 65536
    if s.chance(0.2):
        return np.concatenate([s.rng.permutation(_POPULAR) * s.pick(0, 1), s.integers(1, 65535, size)])[
            -size:
        ]
    tops = s.among([1024, 2200, 2200, 10_000, 10_000, 10_000, 65535], size * 3)
    likely = s.rng.permutation(np.unique((s.rng.random(size * 3) * tops).astype(np.int64) + 1))
    ports = np.resize(np.concatenate([s.rng.permutation(_POPULAR), likely]), size)
    return np.sort(ports) if s.chance(0.15) else ports


def _pace(s: Scenario, size: int) -> Floats:
    slow = s.between(0.02, 2)
    return s.somehow(size, s.pick(slow, s.between(2, 200), s.between(100, 3000), s.between(500, 50_000)))


def _probe(s: Scenario, flows: Traffic, technique: str, answered: Mask, listening: Mask) -> Traffic:
    """What one probe of each technique leaves in the log, by what it met."""
    n, tries = flows.size, s.pick(1, 1, 1, 2, s.count(1, 5))
    listening = listening & answered
    if technique == "connect":
        flows.silent(tries=tries).refused(answered, s.pick(1, 1, 1, 3))
        return flows.empty(listening, reset=s.chance(0.75))
    flows.raw()
    # Forged SYNs from changing ports to ports all over the range are a flood.
    if s.chance(0.75) or np.median(flows.flows["dest_port"]) > 15_000:
        first = s.pick(s.count(32768, 65000), s.count(32768, 65000), s.count(1024, 65000), s.pick(20, 53, 80))
        flows.from_port(first + s.integers(0, s.pick(0, 0, 1, 2), n))
    if technique == "syn":
        flows.silent(tries=s.pick(1, 1, 1, 2)).refused(answered)
        return flows.half_open(listening, reset=s.chance(0.8))
    if technique == "stealth":  # FIN, Xmas, NULL, ACK, window and Maimon scans all log alike.
        return flows.stray((s.pick(1, 1, 1, 2), (answered & ~listening) * 1))
    if technique == "sctp":
        return flows.datagrams("", (1, answered * 1), (24, 8)).over(SCTP)
    payload = s.pick(0, 0, 0, s.count(1, 30)) + s.mask(s.share(0, 0.12), n) * s.around(40.0, 0.6, n)
    # A host limits its ICMP errors, which Suricata counts as replies.
    errors = answered & s.mask(s.pick(0, 1, s.share(0, 1)), n)
    return flows.datagrams(
        "failed", (tries, errors * 1), (payload, payload + 28), (tries - 1) * s.between(0.1, 8)
    )


def port_scan(s: Scenario) -> list[Traffic]:
    technique = s.weighted({"syn": 5, "connect": 3, "stealth": 3, "udp": 2.5, "sctp": 0.2})
    scanner, victim = s.pair()
    targets = np.array([victim, *s.inside(s.pick(0, 0, 0, s.count(1, 30)))])
    ports = _ports(
        s, min(s.pick(100, 1000, s.count(15, 100), s.count(15, 5000)), max(s.limit // len(targets), 15))
    )
    if s.chance(0.5):
        dest, port = np.tile(targets, len(ports)), np.repeat(ports, len(targets))
    else:
        dest, port = np.repeat(targets, len(ports)), np.tile(ports, len(targets))
    filtered = s.pick(0, 0, 1, s.share(0, 1))
    if s.chance(0.2 + 0.4 * (filtered == 1)):  # nmap asks once more where it got no answer.
        again = np.arange(len(port)) + s.count(1, 20)
        order = np.argsort(np.concatenate([np.arange(len(port)), again]), kind="stable") % len(port)
        dest, port = dest[order], port[order]
    decoys = s.count(2, 8) if technique != "connect" and s.chance(0.06) else 1
    dest, port = np.repeat(dest, decoys)[: s.limit], np.repeat(port, decoys)[: s.limit]
    n, sources = len(port), np.resize([scanner, *s.outside(decoys - 1)], len(port))
    listening = np.isin(port, s.among(_POPULAR, s.count(1, 20))) | s.mask(s.sometimes(0.3, 0.03), n)
    flows = Traffic(s, _pace(s, n), sources, dest, port)
    return [_probe(s, flows, technique, ~s.mask(filtered, n) | listening, listening).labelled("portsweep")]


def host_sweep(s: Scenario) -> list[Traffic]:
    technique = s.weighted({"ping": 3, "syn": 4, "connect": 4, "stealth": 1, "udp": 2})
    hosts = s.hosts(min(s.pick(254, s.count(20, 254), s.count(20, 5000)), max(s.limit, 20)))
    ports = s.among(
        _POPULAR_UDP if technique == "udp" else (*_POPULAR, 2323, 502, 5555, 1433, 6379), s.count(1, 4)
    )
    if s.chance(0.2):
        ports[0] = s.count(1024, 65535)
    copies = 1 if technique == "ping" else len(ports) * s.pick(1, 1, 2)
    alive = s.mask(s.pick(0, s.between(0.005, 0.1), s.between(0.02, 0.45)), len(hosts))
    # On the scanner's own LAN, only hosts that answer ARP are probed. In an office, they all share files.
    if live := technique != "ping" and s.chance(0.35):
        alive[:] = True
    index = np.arange(len(hosts) * copies)[: max(s.limit, 20)]
    host, turn = np.divmod(index, copies) if s.chance(0.6) else np.divmod(index, len(hosts))[::-1]
    n, scanner = len(host), s.host()
    times = s.somehow(n, s.between(100, 20_000)) if live else _pace(s, n)
    flows = Traffic(s, times, scanner, hosts[host], ports[turn % len(ports)])
    if technique != "ping":
        _probe(
            s,
            flows,
            technique,
            alive[host],
            s.mask(s.pick(1, s.share(0, 1)) if live else s.share(0, 0.35), n),
        )
        if technique == "udp" and s.chance(0.5) and ports[0] in _POPULAR_UDP:
            app = {53: "dns", 161: "snmp", 123: "ntp", 5060: "sip"}.get(int(ports[0]), "failed")
            flows.datagrams(app, (1, alive[host] * s.mask(0.2, n)), (s.between(20, 400), 120))
        return [flows.labelled("ipsweep")]
    tries = s.pick(1, 2, 2, s.count(1, 4))
    parts = [
        flows.pings(tries, s.pick(0, 0, 56, 32, s.count(1, 64)), alive[host], (tries - 1) * s.between(0.1, 2))
    ]
    if s.chance(0.3):  # nmap's default discovery adds a SYN to 443 and an ACK to 80.
        for port, extra in ((443, "syn"), (80, "stealth")):
            parts.append(
                _probe(
                    s, Traffic(s, times + 0.001, scanner, hosts[host], port), extra, alive[host], ~alive[host]
                )
            )
    return [part.labelled("ipsweep") for part in parts]
