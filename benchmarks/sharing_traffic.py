"""Traffic for sharing.py that the generator, and so the bundled model and replay, does not have.

`habit` draws what stays the same when one host does the same thing again: its rate, sizes and TCP
stack. The scenario draws the hosts, the times and the jitter.
"""

import numpy as np

from fedids.training.synthetic.random_generator import RandomGenerator
from fedids.training.synthetic.scenario import Scenario
from fedids.training.synthetic.traffic import Traffic


def sip_guessing(s: Scenario, habit: RandomGenerator) -> list[Traffic]:
    """One REGISTER after another at a telephone exchange, each answered with 401."""
    n = habit.count(150, 600)
    flows = Traffic(habit, s.steadily(n, habit.between(1, 10)), *s.pair(), 5060)
    sizes = (s.nearly(habit.between(400, 650), n), s.nearly(habit.between(450, 600), n))
    return [flows.datagrams("sip", (2, 2), sizes).labelled("guess_passwd")]


def kerberos_guessing(s: Scenario, habit: RandomGenerator) -> list[Traffic]:
    """Pre-authentication attempts over UDP at a domain controller."""
    n = habit.count(150, 600)
    flows = Traffic(habit, s.steadily(n, habit.between(2, 30)), *s.pair(), 88)
    sizes = (s.nearly(habit.between(180, 300), n), s.nearly(habit.between(100, 220), n))
    return [flows.datagrams("krb5", (1, 1), sizes).labelled("guess_passwd")]


def portal_guessing(s: Scenario, habit: RandomGenerator) -> list[Traffic]:
    """Stolen passwords tried at a VPN's login page. TLS hides the refusals."""
    n = habit.count(150, 600)
    flows = Traffic(habit, s.steadily(n, habit.between(1, 5)), *s.pair(), habit.pick(443, 443, 10443))
    sizes = (s.nearly(habit.between(900, 1400), n), s.nearly(habit.between(4000, 6500), n))
    return [flows.talk("tls", sizes, 3, habit.between(0.2, 1)).labelled("guess_passwd")]


def random_name_flood(s: Scenario, habit: RandomGenerator) -> list[Traffic]:
    """One host asks a resolver for long random names, and each answer says that there is none."""
    n = habit.count(1000, 3000)
    flows = Traffic(habit, s.steadily(n, habit.between(50, 300)), *s.pair(), 53)
    question = s.nearly(habit.between(70, 110), n)
    return [flows.datagrams("dns", (1, 1), (question, question + habit.count(50, 70))).labelled("udp_flood")]


def community_guessing(s: Scenario, habit: RandomGenerator) -> list[Traffic]:
    """SNMP community strings, each from a new port. A wrong one gets no answer."""
    n = habit.count(100, 400)
    flows = Traffic(habit, s.steadily(n, habit.between(0.3, 3)), *s.pair(), 161)
    return [flows.datagrams("snmp", (1, 0), (s.integers(38, 52, n), 0)).labelled("guess_passwd")]


def mail_flood(s: Scenario, habit: RandomGenerator) -> list[Traffic]:
    """One host delivers message after message to a mail server."""
    n = habit.count(500, 2000)
    flows = Traffic(habit, s.steadily(n, habit.between(2, 10)), *s.pair(), 25)
    sizes = (s.around(habit.between(8000, 80_000), 0.3, n), s.nearly(habit.between(300, 600), n))
    return [flows.talk("smtp", sizes, 6, habit.between(0.3, 2)).labelled("http_flood")]


def printer_search(s: Scenario, habit: RandomGenerator) -> list[Traffic]:
    """A print server looks for printers on its subnet."""
    n = habit.count(120, 254)
    flows = Traffic(habit, s.steadily(n, habit.between(3, 20)), s.host(), s.inside(n), 9100)
    return [flows.silent(tries=2).refused(habit.share(0.1, 0.4)).empty(0.05)]


def licence_search(s: Scenario, habit: RandomGenerator) -> list[Traffic]:
    """A program tries a range of ports for its licence server, several times over."""
    ports = np.tile(27_000 + np.arange(habit.count(30, 60)), habit.count(2, 5))
    flows = Traffic(habit, s.steadily(len(ports), habit.between(1, 10)), *s.pair(), ports)
    return [flows.refused(tries=3).talk("failed", (150, 300), 2, 0.1, ports == ports.max())]


def ssh_collector(s: Scenario, habit: RandomGenerator) -> list[Traffic]:
    """A script logs in to an instrument every few seconds, and reads one value."""
    n = habit.count(100, 300)
    flows = Traffic(habit, s.steadily(n, habit.between(0.2, 0.6)), *s.pair(), 22)
    sizes = (s.nearly(habit.between(2000, 2300), n), s.nearly(habit.between(2400, 2800), n))
    return [flows.talk("ssh", sizes, 9, habit.between(0.3, 0.8))]


def wake_up_calls(s: Scenario, habit: RandomGenerator) -> list[Traffic]:
    """A patch server sends Wake-on-LAN packets to every desktop."""
    n = habit.count(100, 400)
    flows = Traffic(habit, s.steadily(n, habit.between(5, 50)), s.host(), s.inside(n), 9)
    return [flows.datagrams("failed", (3, 0), (102, 0))]


def camera_uploads(s: Scenario, habit: RandomGenerator) -> list[Traffic]:
    """A camera logs in to an FTP server for every picture. The data connections bypass the sensor."""
    n = habit.count(100, 300)
    flows = Traffic(habit, s.steadily(n, habit.between(0.3, 1)), *s.pair(), 21)
    sizes = (s.nearly(habit.between(60, 120), n), s.nearly(habit.between(200, 350), n))
    return [flows.talk("ftp", sizes, 5, habit.between(0.2, 1))]


def inventory_run(s: Scenario, habit: RandomGenerator) -> list[Traffic]:
    """An inventory program asks every address of a subnet for its NetBIOS name."""
    n = habit.count(120, 254)
    flows = Traffic(habit, s.steadily(n, habit.between(5, 50)), s.host(), s.inside(n), 137)
    return [flows.datagrams("failed", (2, 0), (50, 0)).datagrams("failed", (1, 1), (50, 200), where=0.2)]


def with_habit(activity, seed):
    return lambda scenario: activity(scenario, RandomGenerator(seed))


# The attack that one department labels, with its label, and the false alert that another dismisses.
CASES = (
    (sip_guessing, "password-guessing", printer_search),
    (portal_guessing, "password-guessing", ssh_collector),
    (kerberos_guessing, "password-guessing", wake_up_calls),
    (random_name_flood, "udp-flood", licence_search),
    # The training settings were chosen without these.
    (community_guessing, "password-guessing", camera_uploads),
    (mail_flood, "connection-flood", inventory_run),
)
