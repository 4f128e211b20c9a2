"""Suricata's unix command socket: one JSON object a line, and one reply to each."""

import socket
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec

MAX_REPLY = 4 << 20
_MOST_INTERFACES = 4096

# By capture mode: the list in suricata.yaml whose interfaces may have `copy-mode: ips`.
INTERFACE_LISTS = {"AF_PACKET_DEV": "af-packet", "NETMAP": "netmap", "DPDK": "dpdk.interfaces"}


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

    def setting(self, key: str) -> str | None:
        """The value that Suricata started with, by dotted key. Reloading the rules changes none."""
        reply = self.ask("conf-get", variable=key)
        return str(reply.message) if reply.ok else None

    def is_inline(self) -> bool:
        """Whether Suricata can drop packets. Its statistics may be off, so they are not asked."""
        mode = str(self.ask("capture-mode").message)
        if mode not in INTERFACE_LISTS:
            return mode in ("NFQ", "IPFW") or (
                mode == "NAPATECH" and self.setting("napatech.inline") == "yes"
            )
        section = INTERFACE_LISTS[mode]
        names = takewhile(bool, (self.setting(f"{section}.{n}.interface") for n in range(_MOST_INTERFACES)))
        modes = {name: self.setting(f"{section}.{n}.copy-mode") for n, name in enumerate(names)}
        # The command line may choose interfaces other than those that are set up to forward.
        in_use = self.ask("iface-list").message
        return isinstance(in_use, dict) and any(
            (modes.get(name) or modes.get("default")) == "ips" for name in in_use.get("ifaces", ())
        )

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
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise ConnectionError("the reply is not one of Suricata's") from error
