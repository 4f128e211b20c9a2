"""What a run consists of. A plan is only data: making one starts nothing.

Commands are for `sh`, and run in FOLDER, which exists only within the run.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fedids.training.recorder.settings import Settings

FOLDER = "/run/lab"

Label = Literal[
    "normal",
    "guess_passwd",
    "portsweep",
    "ipsweep",
    "neptune",
    "udp_flood",
    "smurf",
    "http_flood",
    "slow_http",
    "web_scan",
    "spam",
]


@dataclass(frozen=True)
class Server:
    command: str  # Stays in the foreground, and answers on every address.
    port: int
    files: Mapping[str, str] = field(default_factory=dict)
    setup: Sequence[str] = ()
    record: str = "flow"  # The type of record that Suricata writes for its protocol.
    refusal: str = ""  # A pattern that matches once for each refused login; see Plan.shows.


class Job(NamedTuple):
    command: str
    codes: Sequence[int] | None = (0,)  # The exit codes that are right; None for any.
    says: str = ""  # A pattern that its output must match,
    never_says: str = ""  # and one that it must not.
    source: str | None = None  # With one, it runs from that address as an ordinary user.


@dataclass(frozen=True)
class Plan:
    servers: Sequence[Server]
    jobs: Sequence[Job]
    parallel: int = 1
    seconds: float = 0  # The jobs' starts are spread over this time.
    afterwards: Sequence[Job] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    setup: Sequence[str] = ()
    # The least number of records of each type, and of matches of each pattern in the servers'
    # output, the packets and Suricata's log together.
    records: Mapping[str, int] = field(default_factory=dict)
    shows: Mapping[str, int] = field(default_factory=dict)
    victims: Sequence[str] = ()  # If they are not just the servers.
    outcome: str = ""


Planner = Callable[[Settings], Plan]


class Scenario(NamedTuple):
    name: str
    label: Label
    program: str  # The client. Evaluation leaves whole programs out of training.
    about: str
    planner: Planner

    def plan(self, seed: int) -> tuple[Plan, Settings]:
        settings = Settings(self.name, seed)
        plan = self.planner(settings)
        if not settings.clients:
            settings.sources(1)
        return plan, settings
