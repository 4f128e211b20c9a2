"""Scans and sweeps, and the harmless things that look like them."""

from fedids.training.recorder.activities import from_many, lines, once
from fedids.training.recorder.plan import Job, Plan, Planner, Scenario, Server
from fedids.training.recorder.sandbox import SERVERS_MAC
from fedids.training.recorder.scenarios.web_servers import nginx
from fedids.training.recorder.settings import Settings


def listener(settings: Settings) -> Server:
    """Accepts connections on a port that worms and intruders look for."""
    port = settings.pick("port", 22, 445, 445, 1433, 3389, 5900)
    return Server(f"socat -u TCP4-LISTEN:{port},fork,backlog=256 /dev/null", port)


def rounds(command: str, says: str = "") -> Planner:
    """Monitoring that comes round to the same hosts, of which some are dead."""

    def plan(settings: Settings) -> Plan:
        settings.sources(1, "inside")
        targets = settings.hosts(settings.number("hosts", 15, 60)) + settings.dead_hosts(
            settings.number("dead", 0, 15)
        )
        settings.random("order").shuffle(targets)
        server = nginx(settings)
        job = Job(settings.fill(command, port=server.port), None, says)
        files = {"hosts": lines(targets)}
        return Plan(
            [server],
            [job] * settings.number("rounds", 4, 6),
            seconds=8,
            files=files,
            records={"flow": len(targets)},
        )

    return plan


def dead_service(settings: Settings) -> Plan:
    """Its port is closed, or its whole host is gone."""
    settings.hosts(1)
    gone = settings.pick("service", "closed", "silent") == "silent"
    host, port = (
        settings.dead_hosts(1)[0] if gone else settings.host,
        settings.pick("port", 443, 5432, 8080, 9200),
    )
    retry = (
        f"curl -sS --connect-timeout 1.5 --retry 4 --retry-delay 1 --retry-all-errors http://{host}:{port}/"
    )
    return Plan([], [Job(retry, codes=[28 if gone else 7])], records={"flow": 150})


def silent_traceroute(settings: Settings) -> Plan:
    settings.hosts(1)
    command = settings.fill("traceroute -n -w 1 {method:|-I|-T} {host}", host=settings.dead_hosts(1)[0])
    return Plan([], [Job(command, says=r"30  \* \* \*")])


_NMAP = "nmap -n {discovery:-Pn|} {rate:|--max-rate 100|--max-rate 400} "
# With libpcap 1.10 it never ends by itself.
_MASSCAN = (
    "timeout 7 masscan --wait 1 --rate {rate:100|500} -e eth0 --adapter-ip {source} "
    f"--router-mac {SERVERS_MAC} "
)
_LIVE = (30, 120)
_SCRAPE = "sed 's|.*|http://&:{port}/api/metrics|' hosts | xargs curl -s -Z --parallel-immediate -m 1"

SCENARIOS = [
    Scenario(
        "nmap-syn",
        "portsweep",
        "nmap",
        "SYN scan",
        once(nginx, _NMAP + "-sS --top-ports {ports:100|300|1000} {host}", "open", records={"flow": 100}),
    ),
    Scenario(
        "nmap-connect",
        "portsweep",
        "nmap",
        "connect scan",
        once(nginx, _NMAP + "-sT --top-ports {ports:100|300} {host}", "open", records={"flow": 100}),
    ),
    Scenario(
        "nmap-udp",
        "portsweep",
        "nmap",
        "UDP scan",
        once(
            None,
            "nmap -n -Pn -sU -T4 --max-retries {retries:0|1} --min-rate 20 --top-ports {ports:50|100} {host}",
            "closed",
            records={"flow": 50},
        ),
    ),
    Scenario(
        "nmap-versions",
        "portsweep",
        "nmap",
        "scan for versions",
        once(nginx, _NMAP + "-sV -F {host}", "nginx", records={"flow": 100}),
    ),
    Scenario(
        "nmap-top20",
        "portsweep",
        "nmap",
        "the 20 commonest ports",
        once(listener, _NMAP + "{method:-sS|-sT} --top-ports 20 {host}", "closed", records={"flow": 20}),
    ),
    Scenario(
        "nmap-stealth",
        "portsweep",
        "nmap",
        "scan without SYN",
        once(nginx, _NMAP + "{method:-sF|-sX|-sN|-sA} -F {host}", "Host is up", records={"flow": 100}),
    ),
    Scenario(
        "nmap-ping",
        "ipsweep",
        "nmap",
        "finds the live hosts",
        once(
            None,
            "nmap -n -sn -T4 --min-rate 150 {probes:|-PE} {network}",
            "Host is up",
            hosts=(10, 80),
            records={"flow": 254},
        ),
    ),
    Scenario(
        "nmap-live-hosts",
        "ipsweep",
        "nmap",
        "one port on live hosts",
        once(
            listener,
            "nmap -n -Pn {method:-sT|-sT|-sS} {rate:|--max-rate 20} -p {port} -iL hosts",
            "open",
            hosts=_LIVE,
            records={"flow": 30},
        ),
    ),
    Scenario(
        "nmap-network",
        "ipsweep",
        "nmap",
        "one port on a network",
        once(
            listener,
            "nmap -n -Pn -T4 --min-rate 100 {method:-sT|-sS} -p {port} {network}",
            "open",
            hosts=(5, 60),
            records={"flow": 254},
        ),
    ),
    Scenario(
        "nmap-titles",
        "ipsweep",
        "nmap",
        "asks live hosts for their front page",
        once(
            nginx,
            "nmap -n -Pn -p {port} --script +http-title -iL hosts",
            "http-title",
            hosts=_LIVE,
            records={"http": 30},
        ),
    ),
    Scenario(
        "netcat-ports",
        "portsweep",
        "netcat",
        "ports in order",
        once(nginx, "nc.openbsd -nvz {host} 1-{ports:100|300}", "refused", codes=None, records={"flow": 100}),
    ),
    Scenario(
        "masscan-ports",
        "portsweep",
        "masscan",
        "ports of one host",
        once(
            nginx,
            _MASSCAN + "-p 1-{ports:200|600},{port} {host}",
            "found=[1-9]",
            codes=[0, 124],
            records={"flow": 200},
        ),
    ),
    Scenario(
        "masscan-network",
        "ipsweep",
        "masscan",
        "one port on a network",
        once(
            listener,
            _MASSCAN + "-p {port} {network}",
            "found=[1-9]",
            codes=[0, 124],
            hosts=_LIVE,
            records={"flow": 254},
        ),
    ),
    Scenario("fping-rounds", "normal", "fping", "monitoring", rounds("fping -r 1 -t 200 -f hosts", "alive")),
    Scenario("scrape-rounds", "normal", "curl", "monitoring", rounds(_SCRAPE, "ok")),
    Scenario(
        "ping",
        "normal",
        "ping",
        "pings for a while",
        once(None, "ping -n -w 8 -i {interval:0.2|1} -s {bytes:56|1400} {host}", "bytes from"),
    ),
    Scenario("traceroute", "normal", "traceroute", "to a host that does not answer", silent_traceroute),
    Scenario(
        "dead-service",
        "normal",
        "curl",
        "clients retry a dead service",
        from_many(dead_service, (35, 50), "inside", at_once=True),
    ),
]
