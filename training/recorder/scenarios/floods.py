"""Floods of packets and of DNS queries, and heavy UDP traffic that is harmless."""

from fedids.training.recorder.activities import Serve, from_many, lines, once, repeated
from fedids.training.recorder.plan import Job, Plan, Planner, Scenario, Server
from fedids.training.recorder.scenarios.web_servers import nginx
from fedids.training.recorder.settings import Settings

# Without a default route, hping3 would choose the loopback interface.
_FROM = "hping3 -q -n -I eth0 -a {source} "


def dnsmasq(settings: Settings) -> Server:
    """It knows every name under example.org, and none under example.net."""
    pick = settings.random("names").choice
    hosts = ("www", "mail", "api", "cdn", "login", "updates")
    usual = [f"{pick(hosts)}.site{pick(range(60))}.example.org {pick(['A', 'AAAA'])}" for _ in range(400)]
    answers = "-A /example.org/192.0.2.80 -A /example.org/2001:db8::80 -A /example.net/"
    command = f"dnsmasq -d -C /dev/null --no-resolv {answers}"
    return Server(command, 53, {"queries": lines(usual)}, record="dns")


def collector(settings: Settings) -> Server:
    return Server("socat -u UDP4-RECV:514 /dev/null", 514)


def iperf(settings: Settings) -> Server:
    return Server(f"iperf3 -s -B {settings.host}", 5201)


def forged(serve: Serve, options: str) -> Planner:
    """hping3's random sources would draw answers to addresses beyond the lab, so each is named."""

    def plan(settings: Settings) -> Plan:
        sources, server = settings.sources(settings.number("sources", 250, 500), "outside"), serve(settings)
        packets = settings.pick("packets_each", 2, 5, 10)
        command = f"{_FROM}-c {packets} -i u2000 -s {{first}} {options} {{host}}"
        first = settings.random("first")
        jobs = [
            Job(
                settings.fill(command, source=source, port=server.port, first=first.randrange(1024, 65000)),
                None,
                "transmitted",
            )
            for source in sources
        ]
        return Plan([server], jobs, parallel=100, seconds=3, records={"flow": len(sources)})

    return plan


def forwarding(settings: Settings) -> Plan:
    settings.sources(1, "inside")
    upstream = " ".join(
        f"--server={host}" for host in settings.hosts(settings.number("hosts", 1, 4), outside=True)
    )
    ask = settings.fill("dnsperf -s 127.0.0.1 -d queries -n 1 -Q {rate:50|100}")
    job = Job(f"dnsmasq -C /dev/null --no-resolv --cache-size=0 {upstream}; {ask}", says="NOERROR")
    return Plan([dnsmasq(settings)], [job], records={"dns": 400})


_HPING = _FROM + "-c {packets:2000|5000} -i u{pause_us:300|1000} "
_SENT = "[0-9]{4} packets transmitted"
_NAMES = "shuf -i 100000-999999 -n {queries_each:10|25} | sed 's/$/.example.{zone:org|net}/' | "
_MANY = (150, 300)

SCENARIOS = [
    Scenario(
        "syn-flood",
        "neptune",
        "hping3",
        "at a port that serves",
        once(nginx, _HPING + "-S -p {port} {host}", _SENT, records={"flow": 1000}),
    ),
    Scenario(
        "syn-flood-closed",
        "neptune",
        "hping3",
        "at a closed port",
        once(None, _HPING + "-S -p {port:80|443|22} {host}", _SENT, records={"flow": 1000}),
    ),
    Scenario("syn-flood-forged", "neptune", "hping3", "forged sources", forged(nginx, "-S -p {port}")),
    Scenario(
        "udp-flood",
        "udp_flood",
        "hping3",
        "at a closed port",
        once(
            None,
            _HPING + "-2 {source_port:-k|} -d {bytes:0|512|1400} -p {port:80|123|27015} {host}",
            _SENT,
            codes=None,
        ),
    ),
    Scenario(
        "udp-flood-forged",
        "udp_flood",
        "hping3",
        "forged sources, at a port that serves",
        forged(dnsmasq, "-2 -d {bytes:40|512|1200} -p {port}"),
    ),
    Scenario(
        "udp-flood-forged-closed",
        "udp_flood",
        "hping3",
        "forged sources, at a closed port",
        forged(nginx, "-2 -d {bytes:0|512|1200} -p {port}"),
    ),
    Scenario(
        "icmp-flood",
        "smurf",
        "hping3",
        "echo requests",
        once(
            None, _FROM + "-1 -c {packets:8000|20000} -i u200 -d {bytes:0|56|1400} {host}", _SENT, codes=None
        ),
    ),
    Scenario(
        "icmp-flood-forged", "smurf", "hping3", "forged sources", forged(nginx, "-1 -d {bytes:56|1000}")
    ),
    Scenario(
        "ping-flood",
        "smurf",
        "ping",
        "ping -f",
        once(None, "ping -nqf -c {packets:10000|25000} -s {bytes:56|1000} {host}", _SENT),
    ),
    Scenario(
        "dns-flood-dig",
        "udp_flood",
        "dig",
        "random names from many sources",
        from_many(
            once(dnsmasq, _NAMES + "dig +tries=1 +time=1 @{host} -f -", codes=None, records={"dns": 2000}),
            _MANY,
            "outside",
            at_once=True,
        ),
    ),
    Scenario(
        "dns-flood-dnsperf",
        "udp_flood",
        "dnsperf",
        "many sources, a socket each",
        from_many(
            once(
                dnsmasq,
                "head -n {queries_each:30|60} queries | dnsperf -s {host} -q 2 -t 1",
                "NOERROR",
                records={"dns": 5000},
            ),
            _MANY,
            "outside",
            at_once=True,
        ),
    ),
    Scenario(
        "dns-clients",
        "normal",
        "dig",
        "a busy resolver's clients",
        from_many(
            repeated(
                dnsmasq,
                "tail -n +{n} queries | head -n {queries_each:2|4} | dig @{host} -f -",
                "NOERROR",
                times=(100, 200),
            ),
            (20, 80),
            "inside",
        ),
    ),
    Scenario("dns-forwarding", "normal", "dnsmasq", "a busy resolver asks others", forwarding),
    Scenario(
        "syslog",
        "normal",
        "logger",
        "UDP to a collector that never answers",
        repeated(
            collector, "logger -d -n {host} -t app 'job {n} is done'", times=(60, 200), records={"flow": 55}
        ),
    ),
    Scenario(
        "iperf-udp",
        "normal",
        "iperf3",
        "a bandwidth test",
        once(
            iperf,
            "iperf3 -c {host} -u -t 5 -b {rate:1M|5M|20M} {direction:|-R}",
            "receiver",
            records={"flow": 2},
        ),
    ),
]
