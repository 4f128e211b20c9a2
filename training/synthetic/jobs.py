"""Programs that log in again for every job, with the right password. They look much like guessing."""

import numpy as np

from fedids.training.synthetic.guessing import LOGINS
from fedids.training.synthetic.random_generator import Floats, Ints
from fedids.training.synthetic.scenario import Scenario
from fedids.training.synthetic.ssh import Ssh
from fedids.training.synthetic.traffic import Traffic


def _jobs(s: Scenario, fastest: float) -> tuple[Floats, int | Ints, int | Ints]:
    """One client at one server or at many, or many clients at one; on a timer, or as fast as they go."""
    rate, (client, server) = s.between(0.003, fastest), s.pair()
    n = min(max(s.fitting(rate), s.count(15, 200)), s.limit)
    times = s.pick(s.steadily, s.steadily, s.somehow)(n, rate)
    if s.chance(0.25):
        return times, client, np.resize(s.inside(s.count(3, n)), n)
    return times, s.among(s.hosts(s.count(3, n)), n) if s.chance(0.25) else client, server


def _sizes(s: Scenario, median: float, size: int) -> Floats:
    return s.nearly(median, size) if s.chance(0.6) else s.around(median, s.between(0.03, 1), size)


def ssh_jobs(s: Scenario) -> list[Traffic]:
    """git, rsync, a poller or a loop over hosts. Many do next to nothing once they are in."""
    times, clients, servers = _jobs(s, 15)
    n, flows, ssh = (
        len(times),
        Traffic(s, times, clients, servers, s.pick(22, 22, 22, 22, 2222, 7999)),
        Ssh(s, False),
    )
    up, down = (
        _sizes(s, s.pick(s.between(5, 300), s.between(5, 300), s.between(300, 80_000)), n) for _ in range(2)
    )
    ssh.sessions(flows, (up, down), s.pick(0, 0, s.count(1, 12)), s.around(s.between(0.1, 6), 0.3, n))
    return [ssh.refused(flows, 1, 1, s.sometimes(0.15, 0.08)).silent(s.sometimes(0.2, 0.1), s.count(1, 5))]


def service_jobs(s: Scenario) -> list[Traffic]:
    """A database, cache, mail, directory or file client without a pool of connections."""
    login = s.weighted(
        {login: weight**0.5 for login, weight in LOGINS.items() if login.app not in ("ssh", "rdp", "rfb")}
    )
    times, clients, servers = _jobs(s, 60 if login.app in ("failed", "krb5") else 5)
    n, app = (
        len(times),
        login.app if login.app in ("ftp", "smb", "smtp", "krb5") else s.pick(login.app, "failed"),
    )
    handshake = s.chance(0.3 * (app == "failed")) * np.array(
        [s.share(400, 700), s.share(1300, 3000)]
    )  # Of TLS.
    up = s.count(*login.greeting_up) + s.count(*login.guess_up) + handshake[0]
    down = s.count(*login.greeting_down) + s.count(*login.guess_down) + handshake[1]
    least = {"smb": (600, 700), "krb5": (30, 600), "smtp": (300, 100)}.get(app, (30, 120))
    work = [
        _sizes(s, floor * s.pick(s.between(1, 5), s.between(1, 5), s.between(3, 200)), n) for floor in least
    ]
    turns = login.greeting_turns + login.guess_turns + (s.count(2, 14) if app != "krb5" else 0)
    if app == "failed" and isinstance(servers, int) and s.chance(0.2):
        # It only checks its password. No guesser's connections are all of one length.
        work, turns = (
            [np.full(n, s.share(5, 80)) for _ in least],
            login.greeting_turns + login.guess_turns + 1,
        )
    flows = Traffic(s, times, clients, servers, s.pick(*login.ports))
    flows.talk(app, (up + work[0], down + work[1]), turns, s.around(s.between(0.005, 3), 0.3, n))
    if app == "smtp":
        flows.showing(requests=1)
    return [flows.logged_in(s.pick(1.0, 1.0, 1.0, 0.0) if app == "smb" else 1.0)]


def web_logins(s: Scenario) -> list[Traffic]:
    """A script or a viewer is challenged each time, and then let in: at once, or on a new connection."""
    times, clients, servers = _jobs(s, 8)
    n, port = len(times), s.pick(80, 80, 8080, s.count(1024, 10_000))
    asked, refusal, page = s.between(80, 500), s.between(150, 900), _sizes(s, s.between(150, 80_000), n)
    served = Traffic(s, times + s.between(0.002, 0.1), clients, servers, port)
    seconds, same = s.between(0.002, 0.3), {"not_found": 0, "login_requests": 0, "new_paths": s.pick(0, 0, 1)}
    if s.chance(0.4):
        challenged = Traffic(s, times, clients, servers, port).talk(
            "http", (s.nearly(asked, n), refusal), 1, 0.003
        )
        served.talk("http", (s.nearly(asked + s.between(40, 300), n), page), 1, seconds).showing(**same)
        return [challenged.showing(**same).failing_logins(1), served.logged_in()]
    challenges = s.pick(1, 1, 2)
    sizes = s.nearly(asked * (challenges + 1.3), n), page + refusal * challenges
    return [
        served.talk("http", sizes, challenges + 1, seconds)
        .showing(**same)
        .failing_logins(challenges)
        .logged_in()
    ]


def form_logins(s: Scenario) -> list[Traffic]:
    """People sign in at a portal once or twice each, and a script signs in and then does its work."""
    script, rate = s.chance(0.4), s.between(0.005, 0.5)
    rate *= 1 if script else 10
    n, (client, server) = s.fitting(rate), s.pair()
    flows = Traffic(
        s, s.somehow(n, rate), client if script else s.among(s.hosts(n), n), server, s.pick(80, 8080)
    )
    turns = 1 + s.count(2, 10) + s.integers(0, s.pick(0, 6) if script else 20, n)
    flows.talk(
        "http",
        (turns * s.between(200, 700), turns * _sizes(s, s.between(300, 20_000), n)),
        turns,
        s.between(0.05, 20),
    )
    return [flows.showing(posts=s.count(1, 2), login_requests=1 + s.mask(0.1 * (not script), n))]


def mistyping(s: Scenario) -> list[Traffic]:
    """Someone gets a password wrong a few times, and then right. On a busy server, many do."""
    people, server = s.pick(1, 1, s.count(5, 60)), s.host()
    wrong = s.integers(1, s.pick(1, 2, 3), people) * s.mask(s.share(0.1, 0.4) if people > 1 else 1, people)
    person = np.repeat(np.arange(people), wrong + 1)
    n, is_last = len(person), np.append(person[1:] != person[:-1], True)
    times = s.at_random(people, s.between(0.003, 0.2))[person] + np.cumsum(s.around(15.0, 0.5, n)) % 90
    times = times[np.lexsort((times, person))]
    flows, tries = Traffic(s, times, s.hosts(people)[person], server, 22), s.integers(1, 3, n)
    work = s.around(5000.0, 1.5, n), s.around(30_000.0, 1.5, n)
    if s.chance(0.6):
        ssh = Ssh(s, hostile=False)
        return [ssh.refused(ssh.sessions(flows, work, 30, s.around(60.0, 1, n)), tries, tries * 6, ~is_last)]
    port, app = s.pick((21, "ftp"), (445, "smb"), (80, "http"))
    flows.to_port(port).talk(app, work, 12, s.around(20.0, 1, n)).logged_in()
    return [
        flows.talk(app, (s.between(40, 900), s.between(150, 900)), 3, 3, ~is_last).failing_logins(1, ~is_last)
    ]
