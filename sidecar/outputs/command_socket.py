"""Suricata's unix command socket: one JSON object a line, and one reply to each."""

import socket
from pathlib import Path
from typing import Any

import msgspec

MAX_REPLY = 4 << 20  # Counters for every thread of a large machine come to a few hundred kB.


class Reply(msgspec.Struct, frozen=True):
    outcome: str = msgspec.field(name="return")
    message: Any = None

    @property
    def ok(self) -> bool:
        return self.outcome == "OK"


class CommandSocket:
    """Any fault, a timeout included, is an OSError, after which the connection is of no use."""

    def __init__(self, path: Path, timeout: float = 5) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(timeout)
        self._replies = self._socket.makefile("rb")
        try:
            self._socket.connect(str(path))
            # At once: Suricata's only command thread waits for this greeting.
            if not self._exchange({"version": "0.2"}).ok:
                raise ConnectionError("Suricata refused the protocol version")
        except OSError:
            self.close()
            raise

    def ask(self, command: str, **arguments: str) -> Reply:
        return self._exchange({"command": command, "arguments": arguments})

    def is_inline(self) -> bool | None:
        """Whether Suricata can drop packets. None if its statistics, which tell, are off or not yet ready."""
        counters = self.ask("dump-counters")
        return "ips" in counters.message if counters.ok and isinstance(counters.message, dict) else None

    def close(self) -> None:
        self._replies.close()
        self._socket.close()

    def _exchange(self, request: dict[str, Any]) -> Reply:
        self._socket.sendall(msgspec.json.encode(request) + b"\n")
        line = self._replies.readline(MAX_REPLY)
        if not line:
            raise ConnectionError("Suricata closed the connection")
        try:
            return msgspec.json.decode(line, type=Reply)
        except (ValueError, RecursionError) as error:
            raise ConnectionError("the reply is not one of Suricata's") from error
