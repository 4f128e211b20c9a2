"""Attacks that Suricata's `http` and `smtp` records show, often within one connection."""

import numpy as np

from fedids.training.synthetic.scenario import Scenario
from fedids.training.synthetic.traffic import Traffic


def web_scan(s: Scenario) -> list[Traffic]:
    """dirb, gobuster, ffuf and nikto ask for every path on a list."""
    paths = s.count(80, 20_000)
    each = s.pick(1, 1, min(100, paths), s.count(2, paths), paths // s.count(1, 40) + 1)
    n, rate = min(max(paths // each, 1), s.limit), s.between(1, 3000)
    flows = Traffic(s, s.somehow(n, rate / each), *s.pair(), s.pick(80, 80, 80, 8080, s.count(1024, 10_000)))
    asked = np.maximum(np.round(s.around(float(each), s.pick(0, 0.1) * (each > 1), n)), 1).astype(np.int64)
    sizes = asked * s.around(s.between(70, 350), 0.03, n), asked * s.between(130, 6000)
    flows.talk("http", sizes, asked, asked / rate * min(n, s.count(1, 40)))
    missing = s.rng.binomial(asked, s.pick(0.995, s.share(0.75, 1)))
    flows.showing(
        not_found=missing,
        new_paths=s.rng.binomial(asked, s.pick(1, s.share(0.6, 1))),
        posts=0,
        login_requests=0,
    )
    return [flows.labelled("web_scan")]


def kept_alive_flood(s: Scenario) -> list[Traffic]:
    """wrk, `ab -k` and their like send one request over and over on a few connections."""
    n, seconds = min(s.count(1, 200), s.limit), s.between(1, 300)
    rate = s.between(max(400 / n, 30), 20_000)
    each = max(rate * seconds, 3000 / n)
    if limit := s.pick(0, 0, 100, 1000):  # The server closes a connection after so many.
        n, each = int(min(max(n * each / limit, 30), s.limit + 30)), limit
    times = (
        s.steadily(n, max(rate / each, 400 / each))
        if limit
        else s.rng.random(n) * 0.1 + s.share(0, s.seconds)
    )
    flows = Traffic(s, times, *s.pair(), s.pick(80, 80, 8080, s.count(1024, 10_000)))
    asked = np.floor(s.around(float(each), 0.1 * (not limit), n))
    flows.talk("http", (asked * s.count(35, 400), asked * s.between(120, 12_000)), asked, asked / rate)
    flows.showing(new_paths=np.arange(n) == 0, not_found=0, posts=0, login_requests=0)
    return [flows.labelled("http_flood")]


def spam_run(s: Scenario) -> list[Traffic]:
    """A bot tries hundreds of mail servers. Most turn it away, or the firewall does."""
    n = min(s.count(60, 5000), max(s.limit, 60))
    ports = s.among(s.pick([25], [25], [25, 465, 587], [587, 465]), n)
    servers = s.outside(int(n * s.share(0.4, 2)))
    flows = Traffic(s, s.somehow(n, s.between(0.3, 40)), s.host(), s.among(servers, n), ports)
    flows.talk(
        "smtp",
        (s.around(s.between(30, 250), 0.4, n), s.around(300.0, 0.5, n)),
        s.count(1, 5),
        s.around(2.0, 1, n),
    )
    flows.showing(requests=s.mask(s.share(0, 0.8), n))
    sent = s.mask(s.share(0, 0.4), n)
    flows.talk("smtp", (s.around(s.between(700, 60_000), 0.05, n), s.around(500.0, 0.3, n)), 7, 3, sent)
    flows.showing(sent, requests=s.count(1, 10)).silent(
        s.pick(s.share(0.1, 0.7), s.share(0.3, 1)), s.count(1, 3)
    )
    return [flows.refused(s.sometimes(0.5, 0.2)).labelled("spam")]
