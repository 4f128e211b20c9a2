"""The settings of one run, drawn from its scenario's name and its seed."""

import random
import re
from functools import cached_property
from typing import TypeVar

Option = TypeVar("Option")

INSIDE = "10.0.0.0/8"
OUTSIDE = ("198.51.100.0/24", "203.0.113.0/24")
USERS = ("admin", "deploy", "ci", "operator", "svc-inventory", "monitoring", "webmaster", "ubuntu")

_WORDS = ("password", "admin", "qwerty", "letmein", "dragon", "Summer", "Welcome", "changeme", "abc", "test")
_FIELD = re.compile(r"\{(\w+)(?::([^{}]*))?\}")


class Settings:
    """Each setting has its own generator, so adding one to a scenario changes no other."""

    def __init__(self, name: str, seed: int) -> None:
        self._run = f"{name} {seed}"
        self.drawn: dict[str, object] = {}
        self.clients: list[str] = []  # The addresses that exist on each side.
        self.servers: list[str] = []

    def random(self, key: str) -> random.Random:
        return random.Random(f"{self._run} {key}")

    def pick(self, key: str, *options: Option) -> Option:
        self.drawn[key] = chosen = self.random(key).choice(options)
        return chosen

    def number(self, key: str, least: int, most: int) -> int:
        numbers: list[int] = list(range(least, most + 1))
        return self.pick(key, *numbers)

    def fill(self, template: str, **values: object) -> str:
        """Replace {host}, {source}, {user}, {password} and the values. {key:a|b} draws a setting."""

        def value(field: re.Match[str]) -> str:
            key, options = field.groups()
            if options is not None:
                return str(self.pick(key, *options.split("|")))
            return str(values[key] if key in values else getattr(self, key))

        return _FIELD.sub(value, template)

    @cached_property
    def user(self) -> str:
        return self.pick("user", *USERS)

    @cached_property
    def password(self) -> str:
        generator = self.random("password")
        return "Ok" + generator.randbytes(generator.randint(3, 9)).hex()

    def wrong_passwords(self, count: int) -> list[str]:
        every = [f"{word}{number}" for word in _WORDS for number in (*range(100), *range(1980, 2030))]
        return self.random("wrong").sample(every, count)

    @cached_property
    def network(self) -> str:
        """The /24 of the servers that are inside."""
        return f"10.20.{self.random('network').randrange(250)}.0/24"

    @property
    def host(self) -> str:
        return (self.servers or self.hosts(1))[0]

    @property
    def source(self) -> str:
        return (self.clients or self.sources(1))[0]

    def hosts(self, count: int, outside: bool = False) -> list[str]:
        """Bring up this many servers."""
        every = _addresses(OUTSIDE[1] if outside else self.network)
        self.servers = self.random("servers").sample(every, count)
        return self.servers

    def dead_hosts(self, count: int) -> list[str]:
        """Addresses among the servers where nothing answers."""
        unused = [address for address in _addresses(self.network) if address not in self.servers]
        return self.random("dead").sample(unused, count)

    def sources(self, count: int, side: str | None = None) -> list[str]:
        """Bring up this many clients, "inside" or "outside"."""
        generator = self.random("clients")
        inside = [f"10.10.{third}.0/24" for third in generator.sample(range(250), 1 + count // 200)]
        networks = (
            inside if self.pick("side", *([side] if side else ["inside", "outside"])) == "inside" else OUTSIDE
        )
        self.clients = generator.sample([each for network in networks for each in _addresses(network)], count)
        return self.clients


def _addresses(network: str) -> list[str]:
    return [network.replace(".0/24", f".{last}") for last in range(1, 255)]
