"""Password guessing, as hydra, medusa, patator, ncrack, Metasploit and scripts do it."""

from typing import NamedTuple

import numpy as np

from fedids.training.synthetic.random_generator import Floats, Ints
from fedids.training.synthetic.scenario import Scenario
from fedids.training.synthetic.ssh import Ssh
from fedids.training.synthetic.traffic import Traffic


class Login(NamedTuple):
    """A service's dialogue. Each pair is the least and the most that is usual."""

    ports: tuple[int, ...]
    app: str
    greeting_up: tuple[int, int]
    greeting_down: tuple[int, int]
    greeting_turns: int
    guess_up: tuple[int, int]
    guess_down: tuple[int, int]
    guess_turns: int
    most_guesses: int  # On one connection.


LOGINS = {
    Login((22, 22, 22, 2222), "ssh", (600, 2200), (1100, 2600), 5, (50, 300), (36, 100), 1, 6): 7.0,
    Login((21,), "ftp", (1, 12), (20, 320), 1, (20, 40), (50, 120), 2, 10): 5.0,
    Login((23, 23, 2323), "telnet", (3, 120), (30, 700), 4, (12, 30), (40, 120), 3, 5): 2.0,
    Login((3389,), "rdp", (350, 900), (900, 1700), 4, (500, 1100), (200, 600), 2, 1): 1.5,
    Login((445, 445, 139), "smb", (50, 350), (100, 500), 1, (300, 900), (200, 600), 2, 4): 2.5,
    Login((3306, 3306, 5432, 1433), "failed", (1, 60), (10, 110), 1, (60, 300), (70, 200), 1, 1): 2.0,
    Login((88,), "krb5", (1, 5), (1, 5), 0, (180, 400), (90, 300), 1, 1): 0.6,
    Login((5900, 5901), "rfb", (12, 14), (14, 20), 2, (16, 17), (20, 60), 1, 1): 0.8,
    Login((25, 587), "smtp", (12, 40), (150, 350), 2, (40, 80), (70, 130), 3, 10): 1.0,
    Login((110, 143), "imap", (1, 20), (20, 200), 1, (25, 70), (30, 90), 2, 4): 1.0,
    Login((389, 6379, 1521, 27017, 1883), "failed", (1, 60), (1, 60), 1, (20, 200), (14, 120), 1, 3): 0.4,
}


def _times(s: Scenario, size: int, workers: int, seconds: float) -> Floats:
    """Each worker starts its next connection when its last has ended."""
    waves = size // workers + 1
    gaps = s.around(seconds + s.pick(0, 0, s.between(0.02, 5)), s.between(0.02, 0.5), waves * workers)
    starts = np.cumsum(gaps.reshape(waves, workers), axis=0)
    starts += s.rng.random(workers) * seconds * s.between(0.003, 1) - starts[0]
    return np.sort(starts.ravel())[:size] + s.share(0, s.seconds / 2)


def _parties(s: Scenario, size: int, spraying: float) -> tuple[int | Ints, int | Ints]:
    attacker, victim = s.pair()
    if s.chance(spraying):  # Spraying: a few guesses at each of many hosts.
        hosts = s.inside(s.pick(size, size // 2, s.count(3, size)))
        return attacker, np.resize(hosts, size) if s.chance(0.6) else s.among(hosts, size)
    if s.chance(0.14):  # A botnet shares the work.
        sources = s.hosts(max(int(size / s.between(1, 12)), 8))
        return np.repeat(sources, -(-size // len(sources)))[:size] if s.chance(0.3) else s.among(
            sources, size
        ), victim
    return (s.among(s.hosts(s.count(2, 5)), size) if s.chance(0.05) else attacker), victim


def login_guessing(s: Scenario) -> list[Traffic]:
    login, n = s.weighted(LOGINS), min(s.pick(s.count(15, 120), s.count(20, 3000)), max(s.limit, 20))
    guesses = s.pick(1, s.count(1, login.most_guesses), min(s.pick(3, 6), login.most_guesses))
    seconds = guesses * s.pick(s.between(0.02, 1), s.between(1, 5)) + s.pick(0, 0, s.between(0.1, 15))
    if patient := s.chance({"rdp": 0.5, "ssh": 0.35}.get(login.app, 0.12)):
        times = s.pick(s.at_random, s.steadily)(n, s.between(0.0006, 0.1))
    else:
        times = _times(s, n, s.pick(1, 1, 4, 16, s.count(2, 64)), seconds)
    # Suricata knows some services by their greeting, on any port.
    known = login.app in ("ssh", "ftp", "rdp", "smb", "rfb", "smtp", "krb5")
    moved = known and not patient and s.chance(0.2 if login.app == "ssh" else 0.06)
    port = s.count(100, 60_000) if moved else s.pick(*login.ports)
    app = (
        login.app if known and (port not in login.ports or s.chance(0.9)) else s.pick(login.app, "failed", "")
    )
    flows = Traffic(s, times, *_parties(s, n, 0.45 if patient and app == "rdp" else 0.18), port)
    tried = np.where(s.mask(s.sometimes(0.5, 0.5), n), s.integers(1, guesses, n), guesses)
    # Plain text shows a password's length.
    lengths = s.integers(0, s.count(2, 14), n) * tried**0.5
    up = s.count(*login.greeting_up) + tried * s.count(*login.guess_up) + lengths
    down = s.count(*login.greeting_down) + tried * s.count(*login.guess_down) + lengths * s.pick(0, 0, 1)
    turns = login.greeting_turns + s.pick(0, 0, 1, 2) + tried * login.guess_turns
    if login.app == "telnet" and s.chance(0.4):
        turns = turns + tried * 10  # One character at a time.
    lasted = s.around(seconds, s.between(0.02, 0.4), n) * tried / guesses
    if login.app == "ssh":
        Ssh(s, hostile=True).refused(flows, tried, lasted)
    else:
        flows.talk(app, (up, down), turns, lasted).failing_logins(tried, s.pick(1.0, 1.0, s.share(0.5, 1)))
    # A server under this load drops some connections at once, and may ban the attacker.
    flows.talk(app, (s.pick(0, 21, 23), s.count(20, 60)), 1, 0.05, s.sometimes(0.4, 0.45))
    flows.empty(s.sometimes(0.15, 0.3)).refused(s.sometimes(0.1, 0.3)).silent(s.sometimes(0.1, 0.2), 3)
    return [flows.labelled("guess_passwd")]


def web_guessing(s: Scenario) -> list[Traffic]:
    """Basic authentication is refused with 401. A login form says 200 or 302, whatever the password."""
    n, basic = min(s.pick(s.count(20, 120), s.count(20, 3000)), max(s.limit, 20)), s.chance(0.45)
    named_form = not basic and s.chance(0.8)  # Its path shows what it is.
    evident = basic or named_form
    workers = s.pick(1, 4, 16, s.count(2, 64)) if evident else s.pick(16, 16, s.count(4, 64), 1)
    seconds = s.between(0.02, 5 if evident else 2) if evident or workers > 1 else s.between(0.01, 0.12)
    guesses = s.pick(1, 1, 1, s.count(2, 100), s.count(20, 2000)) if evident else 1
    n = max(n // guesses, s.count(1, 16))
    port = s.pick(80, 80, 80, 8080, s.count(1024, 10_000))
    flows = Traffic(
        s, _times(s, n, workers, seconds), *_parties(s, max(n, 3), 0.05) if n > 3 else s.pair(), port
    )
    lengths = s.integers(0, s.count(4, 16), n)
    up = (s.count(110, 600) + (lengths // 3 * 4 if basic else lengths)) * guesses
    down = np.full(n, (s.count(150, 900) if basic else s.count(150, 9000)) * guesses)
    fetch = np.zeros(n, bool)
    if (
        not basic and guesses == 1 and s.chance(0.5)
    ):  # hydra fetches the form before each guess, for its cookie.
        fetch = np.arange(n) // s.pick(1, workers) % 2 == 0
        up, down = np.where(fetch, s.count(80, 200), up), np.where(fetch, s.count(150, 6000), down)
    asked = guesses * s.pick(1, 1, 2) if guesses > 1 else 1
    flows.talk("http", (up, down), asked, s.around(seconds * s.share(0.1, 1), 0.3, n) * guesses**0.5)
    posts = guesses * ~fetch * (not basic and s.chance(0.85))
    flows.showing(
        new_paths=np.arange(n) == 0, not_found=0, posts=posts, login_requests=guesses * ~fetch * named_form
    )
    return [
        flows.failing_logins(asked * basic).empty(s.sometimes(0.3, 0.3) * (n > 20)).labelled("guess_passwd")
    ]
