"""Traffic for sharing.py that the generator, and so the bundled model and rehearsal, does not have.

Every call draws other hosts, rates, sizes and TCP stacks.
"""

import numpy as np

from fedids.training.generator.stage import Stage
from fedids.training.generator.traffic import Traffic


def sip_guessing(s: Stage) -> list[Traffic]:
    """One REGISTER after another at a telephone exchange, each answered with 401."""
    n = s.count(150, 600)
    flows = Traffic(s, s.steadily(n, s.between(1, 10)), *s.pair(), 5060)
    sizes = (s.nearly(s.between(400, 650), n), s.nearly(s.between(450, 600), n))
    return [flows.datagrams("sip", (2, 2), sizes).labelled("guess_passwd")]


def kerberos_guessing(s: Stage) -> list[Traffic]:
    """Pre-authentication attempts over UDP at a domain controller."""
    n = s.count(150, 600)
    flows = Traffic(s, s.steadily(n, s.between(2, 30)), *s.pair(), 88)
    sizes = (s.nearly(s.between(180, 300), n), s.nearly(s.between(100, 220), n))
    return [flows.datagrams("krb5", (1, 1), sizes).labelled("guess_passwd")]


def portal_guessing(s: Stage) -> list[Traffic]:
    """Stolen passwords tried at a VPN's login page. TLS hides the refusals."""
    n = s.count(150, 600)
    flows = Traffic(s, s.steadily(n, s.between(1, 5)), *s.pair(), s.pick(443, 443, 10443))
    sizes = (s.nearly(s.between(900, 1400), n), s.nearly(s.between(4000, 6500), n))
    return [flows.talk("tls", sizes, 3, s.between(0.2, 1)).labelled("guess_passwd")]


def random_name_flood(s: Stage) -> list[Traffic]:
    """One host asks a resolver for long random names, and each answer says that there is none."""
    n = s.count(1000, 3000)
    flows = Traffic(s, s.steadily(n, s.between(50, 300)), *s.pair(), 53)
    question = s.nearly(s.between(70, 110), n)
    return [flows.datagrams("dns", (1, 1), (question, question + s.count(50, 70))).labelled("udp_flood")]


def printer_search(s: Stage) -> list[Traffic]:
    """A print server looks for printers on its subnet."""
    n = s.count(120, 254)
    flows = Traffic(s, s.steadily(n, s.between(3, 20)), s.host(), s.inside(n), 9100)
    return [flows.silent(tries=2).refused(s.share(0.1, 0.4)).empty(0.05)]


def licence_search(s: Stage) -> list[Traffic]:
    """A program tries a range of ports for its licence server, several times over."""
    ports = np.tile(27_000 + np.arange(s.count(30, 60)), s.count(2, 5))
    flows = Traffic(s, s.steadily(len(ports), s.between(1, 10)), *s.pair(), ports)
    return [flows.refused(tries=3).talk("failed", (150, 300), 2, 0.1, ports == ports.max())]


def ssh_collector(s: Stage) -> list[Traffic]:
    """A script logs in to an instrument every few seconds, and reads one value."""
    n = s.count(100, 300)
    flows = Traffic(s, s.steadily(n, s.between(0.2, 0.6)), *s.pair(), 22)
    sizes = (s.nearly(s.between(2000, 2300), n), s.nearly(s.between(2400, 2800), n))
    return [flows.talk("ssh", sizes, 9, s.between(0.3, 0.8))]


def wake_up_calls(s: Stage) -> list[Traffic]:
    """A patch server sends Wake-on-LAN packets to every desktop."""
    n = s.count(100, 400)
    flows = Traffic(s, s.steadily(n, s.between(5, 50)), s.host(), s.inside(n), 9)
    return [flows.datagrams("failed", (3, 0), (102, 0))]


# The attack that one department labels, with its label, and the false alert that another dismisses.
CASES = (
    (sip_guessing, "password-guessing", printer_search),
    (portal_guessing, "password-guessing", ssh_collector),
    (kerberos_guessing, "password-guessing", wake_up_calls),
    (random_name_flood, "udp-flood", licence_search),
)
