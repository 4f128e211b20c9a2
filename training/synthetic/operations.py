"""Ordinary traffic of running a network: monitoring, polling, logins and file transfers."""

import numpy as np

from fedids.sidecar.eve.transactions import LIBRARY, USERS_CLIENT
from fedids.training.synthetic.scenario import Scenario
from fedids.training.synthetic.ssh import Ssh
from fedids.training.synthetic.traffic import Traffic


def monitoring(s: Scenario) -> list[Traffic]:
    """One host checks the same services of many, over and over. A few are down."""
    monitor, hosts = s.host(), s.inside(s.count(1, 400))
    period = max(s.pick(2, 5, 10, 15, 30, 60, 60, 300), len(hosts) / 60)
    rounds = int(np.clip(s.seconds / period, 1, s.limit / len(hosts) / 2 + 1))
    spread = period * s.pick(1, 1, s.between(0.005, 0.3))
    down = np.tile(s.mask(s.sometimes(0.7, 0.2), len(hosts)), rounds)
    n, begin, parts = len(down), s.share(0, max(s.seconds - rounds * period, 1)), []
    checks = ["ping", "snmp", "connect", "connect", "http", "agent", "banner", "modbus"]
    for check in s.rng.choice(checks, s.count(1, 6), replace=False):
        offsets = s.rng.random(len(hosts)) * spread
        times = begin + (np.arange(rounds)[:, None] * period + offsets).ravel() + s.rng.random(n) * 0.05
        parts.append(
            _check(s, check, Traffic(s, times, monitor, np.tile(hosts, rounds), 0), len(hosts), down)
        )
    return parts


def _check(s: Scenario, check: str, flows: Traffic, hosts: int, down: np.ndarray) -> Traffic:
    def per_host(median: float, spread: float) -> np.ndarray:
        return np.resize(s.around(median, spread, hosts), flows.size) + s.nearly(0, flows.size)

    if check == "ping":
        # Suricata keeps all pings between two hosts in one flow, while they come often enough.
        return flows.pings(s.count(1, 60), s.pick(56, 32), ~down, s.between(1, 100))
    if check == "snmp":
        packets = np.ceil(per_host(s.between(1, 60), 0.5))
        each = (s.between(40, 90), per_host(s.between(50, 600), 0.3))
        return flows.to_port(161).datagrams("snmp", (packets, packets * ~down), each)
    if check == "connect":
        flows.to_port(s.pick(22, 80, 443, 445, 3389, 3306, 25, 5432, s.count(1024, 10_000))).empty(
            reset=s.chance(0.4)
        )
    elif check == "banner":
        port, app = s.pick((22, "ssh"), (25, "smtp"), (21, "ftp"), (3306, "failed"))
        # sshd sends its list of algorithms without being asked.
        down_bytes = s.pick(s.between(20, 120), s.share(700, 1250)) if app == "ssh" else s.between(20, 120)
        flows.to_port(port).talk(app, (s.between(6, 40), per_host(down_bytes, 0.05)), 1, 0.02)
        flows.showing(client=(app == "ssh") * LIBRARY)
    else:
        port, app, up, down_bytes = {
            "http": (s.pick(80, 9100, 8080), "http", s.between(80, 300), s.between(200, 50_000)),
            "agent": (
                s.pick(10050, 5666, 443),
                s.pick("failed", "tls"),
                s.between(20, 900),
                s.between(20, 4000),
            ),
            "modbus": (s.pick(502, 102, 44818, 20000), s.pick("failed", "modbus"), 12, s.between(11, 250)),
        }[check]
        sizes = (per_host(up, 0.02), per_host(down_bytes, 0.4))
        flows.to_port(port).talk(app, sizes, s.count(1, 3), s.between(0.01, 1))
    return flows.silent(down, s.count(1, 4)) if s.chance(0.6) else flows.refused(down)


def polling(s: Scenario) -> list[Traffic]:
    """An app, a script or a load balancer asks one server the same thing, one connection after another."""
    rate = s.between(0.05, 6)
    n = s.fitting(rate)
    port, app = s.pick(
        (80, "http"),
        (80, "http"),
        (s.count(1024, 50_000), "http"),
        (443, "tls"),
        (s.count(2000, 50_000), "failed"),
    )
    times = s.pick(s.steadily, s.steadily, s.at_random)(n, rate)
    if s.chance(0.2):
        times = s.in_bursts(n, rate, s.count(2, 4), s.between(0.02, 0.5))
    up, down = s.between(80, 1200) + 300 * (app == "tls"), s.between(100, 20_000)
    if app == "failed":
        up, down = s.between(8, 1000), s.between(8, 3000)
    sizes = (s.pick(s.nearly, s.nearly, s.kinds)(up, n), s.pick(s.nearly, s.kinds)(down, n))
    flows = Traffic(s, times, *s.pair(), port)
    if s.chance(0.1):
        return [flows.empty(reset=s.chance(0.5))]
    return [flows.talk(app, sizes, s.count(1, 3) if app == "tls" else s.pick(1, 1, 2), s.between(0.005, 2))]


def fast_polling(s: Scenario) -> list[Traffic]:
    """Control systems and collectors that take a new socket for every small question."""
    rate = s.between(0.5, 30)
    n = s.fitting(rate)
    times, draw = s.somehow(n, rate), s.pick(s.nearly, s.kinds)
    sizes = (draw(s.between(10, 120), n), draw(s.between(10, 400), n))
    if s.chance(0.5):
        flows = Traffic(
            s, times, *s.pair(), s.pick(502, 502, 102, 44818, 2404, 4840, 10050, s.count(2000, 50_000))
        )
        return [flows.talk(s.pick("failed", "modbus", ""), sizes, s.pick(1, 1, 3), 0.01)]
    port, app = s.pick((161, "snmp"), (53, "dns"), (123, "ntp"), (s.count(1024, 50_000), "failed"))
    return [Traffic(s, times, *s.pair(), port).datagrams(app, (1, 1), sizes)]


def configuration_run(s: Scenario) -> list[Traffic]:
    """Ansible and its like log in to every host, once or for each task, and do real work there."""
    hosts, tasks = s.inside(s.count(1, 500)), s.pick(1, s.count(2, 60))
    n = min(len(hosts) * tasks + 3, s.limit)
    rate = min(s.between(0.3, 20), len(hosts) * 1.5)
    port, app = s.pick((22, "ssh"), (22, "ssh"), (22, "ssh"), (5985, "http"), (445, "smb"))
    times = s.in_bursts(n, rate, min(s.count(1, 50), len(hosts)), s.between(0.05, 1))
    task = np.arange(n) // len(hosts)
    up = 3200 + s.around(s.between(1000, 100_000), 1.3, task[-1] + 1)[task] * s.around(1.0, 0.03, n)
    down = 3000 + s.around(s.between(1000, 20_000), 0.8, task[-1] + 1)[task] * s.around(1.0, 0.2, n)
    flows = Traffic(s, times, s.host(), np.resize(hosts, n), port)
    flows.talk(
        app, (up, down), np.ceil(s.around(s.between(14, 80), 0.25, n)), s.around(s.between(0.4, 60), 0.6, n)
    )
    if app == "ssh":
        Ssh(s, hostile=False).sessions(
            flows, (up - 3200, down - 3000), s.count(2, 60), flows.flows["age"].copy()
        )
    flows.logged_in(float(app == "smb"))
    return [flows.silent(s.sometimes(0.5, 0.15) * (len(hosts) > 5), s.count(2, 5))]


def remote_work(s: Scenario) -> list[Traffic]:
    """Shells, desktops, git and backups: logins that succeed, and now and then a mistyped password."""
    users = s.pick(1, 1, s.count(2, 100))
    rate = s.between(0.002, 0.15) * users
    n, (client, server) = s.fitting(rate), s.pair()
    port, app = s.pick(
        *[(22, "ssh")] * 4, (3389, "rdp"), (5900, "rfb"), (23, "failed"), (445, "smb"), (873, "failed")
    )
    clients = client if users == 1 else s.among(s.hosts(users), n)
    flows = Traffic(s, s.somehow(n, rate), clients, s.among([server, *s.inside(s.count(1, 6) - 1)], n), port)
    sizes = [s.around(s.between(1000, 300_000), s.share(0.7, 2), n) + 3000 for _ in range(2)]
    flows.talk(
        app,
        (sizes[0], sizes[1]),
        12 + np.ceil(s.around(s.between(3, 300), 1, n)),
        s.around(s.between(1, 600), 1.3, n),
    )
    flows.logged_in().showing(client=(app == "ssh") * USERS_CLIENT)
    return [
        flows.talk(app, (s.around(2300.0, 0.2, n), s.around(2600.0, 0.2, n)), 9, 8, s.sometimes(0.5, 0.15))
    ]


def scheduled_login(s: Scenario) -> list[Traffic]:
    """A cron job logs in on the dot and does the same small thing each time."""
    period = s.pick(30, 60, 60, 120, 300, 600)
    n = s.fitting(1 / period)
    port, app = s.pick((21, "ftp"), (3306, "failed"), (445, "smb"), (23, "failed"))
    least = 3000 if app == "smb" else 100
    sizes = (s.nearly(least * s.between(1, 5), n), s.nearly(least * s.between(1.2, 20), n))
    flows = Traffic(s, np.arange(n) * period + s.rng.random(n) * s.between(0.05, 1.5), *s.pair(), port)
    return [flows.talk(app, sizes, s.count(9, 30), s.between(0.2, 4)).logged_in()]


def file_transfer(s: Scenario) -> list[Traffic]:
    """FTP: each file takes a new port, and some clients log in again for each."""
    rate, (client, server) = s.between(0.05, 20), s.pair()
    n = min(s.fitting(rate), 1500)
    times, ports = s.somehow(n, rate), s.integers(*s.pick((1024, 65535), (50_000, 51_000)), n)
    data = Traffic(s, times + 0.1, client, server, ports)
    if s.chance(0.3):
        data = Traffic(s, times + 0.1, server, client, ports).from_port(20)
    size = s.around(s.between(500, 1e6), s.share(0.3, 1.5), n)
    app, upload = s.pick("ftp-data", "failed", ""), s.pick(1, 0)
    data.talk(app, (size * upload, size * (1 - upload)), 1, size / 1e6)
    logins = times[:: s.pick(1, s.count(2, 100)) if rate < 0.5 else s.count(20, 200)]
    turns = 7 + np.ceil(s.around(3.0 * n / len(logins), 0.3, len(logins)))
    control = Traffic(s, logins, client, server, 21).talk("ftp", (turns * 17, turns * 45), turns, turns / 5)
    return [data, control.logged_in().failing_logins(1, s.sometimes(0.3, 0.1))]
