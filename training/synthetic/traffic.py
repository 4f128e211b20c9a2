"""Flows in the making, and the shapes that Suricata logs for each way a connection can go.

Sizes here are of IP packets over IPv4. The sensor adds the link's header and the rest of IPv6's.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.eve.flows import APPS, FLOW, ICMP, PSH, TCP, UDP, Mask
from fedids.sidecar.eve.transactions import COUNTS
from fedids.sidecar.model.classes import CLASS_INDEX, NORMAL
from fedids.training.synthetic.random_generator import Floats, Ints, RandomGenerator

_IN_THE_MAKING = {"start": "f8", "src": "i8", "dest": "i8"}
DRAFT = np.dtype([(name, _IN_THE_MAKING.get(name, FLOW[name])) for name in FLOW.names or ()])
Draft = NDArray[np.void]

Amount = float | NDArray[Any]  # One for all flows, or one for each.
Where = float | Mask  # A random share of the flows, or exactly these.

# The TCP flags of client and server after a whole connection, and how common each ending is.
CLOSED, LEFT_OPEN = (0x1B, 0x1B), (0x1A, 0x1A)
_ENDINGS = {
    CLOSED: 12,
    (0x1F, 0x1B): 3,
    (0x1B, 0x1F): 1.5,
    (0x1E, 0x1A): 2,
    (0x1A, 0x1E): 0.7,
    (0x1B, 0x1E): 0.7,
    (0x1E, 0x1B): 0.7,
    (0x1F, 0x1A): 0.7,
    (0x1A, 0x1B): 0.4,
    LEFT_OPEN: 0.7,
}
_SEGMENT = 1448
_FTP_OR_HTTP = np.isin(APPS, ("ftp", "http"))
_SHOWS_LOGINS = np.isin(APPS, ("ftp", "http", "smb", "krb5", "rfb", "mqtt", "pgsql"))


class Traffic:
    """One actor's flows. Each shape overwrites the flows that `where` selects, and calls can be chained."""

    def __init__(
        self, generator: RandomGenerator, times: Floats, src: int | Ints, dest: int | Ints, port: int | Ints
    ) -> None:
        self.generator = generator
        self.size = len(times)
        self.flows: Draft = np.zeros(self.size, DRAFT)
        # The headers of a SYN and of later packets, on Linux, Windows, macOS and a small device.
        self.syn, self.header = generator.weighted({(60, 52): 6, (52, 40): 3, (64, 52): 1, (44, 40): 0.5})
        self._set(1.0, start=times, src=src, dest=dest, dest_port=port, label=NORMAL)
        if generator.chance(0.5):
            self.from_port(generator.integers(generator.pick(32768, 32768, 49152, 1024), 65535, self.size))
        else:
            self.from_rising_ports(generator.pick(32768, 49152, 49152, 1025), generator.pick(1, 2))

    def from_port(self, port: int | Ints) -> Self:
        return self._set(1.0, src_port=port)

    def to_port(self, port: int) -> Self:
        return self._set(1.0, dest_port=port)

    def over(self, proto: int) -> Self:
        return self._set(1.0, proto=proto)

    def answered_with(self, packets: Amount, size: Amount) -> Self:
        return self._set(1.0, pkts_tc=packets, bytes_tc=size)

    def from_rising_ports(self, lowest: int, step: int = 1) -> Self:
        steps = self.generator.count(1, 15000) + step * np.arange(self.size)
        return self.from_port(lowest + steps % (65536 - lowest))

    def raw(self) -> Self:
        """Packets that a tool built itself, with one TCP option or none."""
        self.syn, self.header = self.generator.pick(40, 44), 40
        return self

    def labelled(self, name: str) -> Self:
        return self._set(1.0, label=CLASS_INDEX[name])

    def failing_logins(self, count: Amount, where: Where = 1.0) -> Self:
        """As far as Suricata logs them for each flow's protocol."""
        app = self.flows["app"]
        return self._set(
            where, failed_logins=count * _FTP_OR_HTTP.take(app), refusals=count * _SHOWS_LOGINS.take(app)
        )

    def logged_in(self, where: Where = 1.0) -> Self:
        return self._set(where, logins=_SHOWS_LOGINS.take(self.flows["app"]))

    def showing(self, where: Where = 1.0, **counts: Amount) -> Self:
        """What the flows' other records add up to, by the names in `transactions.COUNTS`."""
        return self._set(where, **{name: np.minimum(count, 2**16 - 1) for name, count in counts.items()})

    def exchange(
        self,
        app: str,
        packets: tuple[Amount, Amount],
        payload: tuple[Amount, Amount],
        seconds: Amount,
        where: Where = 1.0,
    ) -> Self:
        """Whole TCP connections whose packets are known."""
        up, down = (
            np.floor(n) * self.header + np.floor(size) + self.syn - self.header
            for n, size in zip(packets, payload, strict=True)
        )
        return self._tcp(where, self.generator.weighted(_ENDINGS), packets, (up, down), seconds, app)

    def silent(self, where: Where = 1.0, tries: Amount = 1, flags: int = 0x02) -> Self:
        """SYNs that nothing answers."""
        waited = np.minimum(2.0 ** (np.asarray(tries) - 1) - 1, 127)
        return self._tcp(where, (flags, 0), (tries, 0), (tries * self.syn, 0), waited)

    def refused(self, where: Where = 1.0, tries: int = 1) -> Self:
        return self._tcp(where, (0x02, 0x14), (tries, tries), (tries * self.syn, tries * 40), tries // 3)

    def half_open(self, where: Where = 1.0, *, reset: bool = True, answers: int = 1) -> Self:
        """The server accepts, and the client resets or says no more."""
        sizes = (self.syn + 40 * reset, max(self.syn, 44) * answers)
        return self._tcp(
            where, (0x02 | 0x04 * reset, 0x12), (1 + reset, answers), sizes, 2 ** (answers - 1) - 1
        )

    def empty(self, where: Where = 1.0, *, reset: bool = False, seconds: Amount = 0) -> Self:
        """A handshake, and then a close without data."""
        up, down = (3, 1) if reset else (4, self.generator.pick(2, 2, 3))
        sizes = (self.syn + (up - 1) * self.header, self.syn + (down - 1) * self.header)
        return self._tcp(where, (0x16, 0x12) if reset else (0x13, 0x13), (up, down), sizes, seconds)

    def stray(
        self, packets: tuple[Amount, Amount], payload: tuple[Amount, Amount] = (0, 0), where: Where = 1.0
    ) -> Self:
        """TCP without a SYN, for which Suricata logs no flags: odd probes, and connections met mid-stream."""
        sizes = (packets[0] * self.header + payload[0], packets[1] * self.header + payload[1])
        return self._tcp(where, (0, 0), packets, sizes, 0)

    def lasting(self, seconds: Amount, where: Where = 1.0) -> Self:
        return self._set(where, age=seconds)

    def talk(
        self,
        app: str,
        payload: tuple[Amount, Amount],
        turns: Amount,
        seconds: Amount,
        where: Where = 1.0,
        ending: tuple[int, int] | None = None,
    ) -> Self:
        """Whole TCP connections, in which the client speaks `turns` times."""
        generator = self.generator
        up, down = (np.minimum(np.floor(side), 1e9) for side in payload)
        sent, got = (np.minimum(turns, side) + side // _SEGMENT for side in (up, down))
        acks, loose = generator.share(0.1, 1), generator.pick(0, 0.1, 0.3, 0.6)
        pieces = generator.pick(0, 0, 1, 2, 3)  # Some servers write a header and its body apart.
        packets = (
            np.floor(3 + pieces + sent + got * acks) + generator.mask(loose, self.size),
            np.floor(2 + pieces + got + sent * generator.share(0.1, 1)) + generator.mask(loose, self.size),
        )
        extra = self.syn - self.header
        sizes = (up + extra + packets[0] * self.header, down + extra + packets[1] * self.header)
        flags = np.tile(ending or generator.weighted(_ENDINGS), (self.size, 1))
        if not ending:
            for _ in range(2):
                flags[generator.mask(generator.sometimes(0.5, 0.35), self.size)] = generator.weighted(
                    _ENDINGS
                )
        flags[np.broadcast_to(down == 0, self.size), 1] &= ~PSH
        where = self.chosen(where)
        self._tcp(where, (flags[:, 0], flags[:, 1]), packets, sizes, seconds, app)
        return self._requests(turns, where) if app == "http" else self

    def _requests(self, count: Amount, where: Mask) -> Self:
        """Of pages, or of an interface. Now and then a link is broken, or someone logs in."""
        generator = self.generator

        def some(share: float) -> Ints:
            return generator.rng.binomial(np.broadcast_to(count, self.size).astype(np.int64), share)

        new = some(generator.pick(0, 0, 1, generator.share(0, 1)))
        new[:1] = np.maximum(new[:1], 1)
        posts = some(generator.pick(0, 0, 0, 1, generator.share(0, 0.3)))
        forms = np.minimum(posts, generator.mask(generator.sometimes(0.3, 0.1), self.size))
        missing = some(generator.sometimes(0.4, 0.15))
        return self.showing(
            where, requests=count, new_paths=new, not_found=missing, posts=posts, login_requests=forms
        )

    def datagrams(
        self,
        app: str,
        packets: tuple[Amount, Amount],
        each: tuple[Amount, Amount],
        seconds: Amount = 0,
        where: Where = 1.0,
    ) -> Self:
        """UDP, with `each` bytes of payload in a packet."""
        up, down = (np.floor(n) * (28 + np.floor(size)) for n, size in zip(packets, each, strict=True))
        return self._shape(where, UDP, app, (0, 0), packets, (up, down), seconds)

    def pings(self, count: Amount, payload: int, answered: Where, seconds: Amount = 0) -> Self:
        replies = count * self.chosen(answered)
        sizes = (count * (28 + payload), replies * (28 + payload))
        self._shape(1.0, ICMP, "", (0, 0), (count, replies), sizes, seconds)
        return self._set(1.0, src_port=0, dest_port=0, icmp_type=8)

    def chosen(self, where: Where) -> Mask:
        return where if isinstance(where, np.ndarray) else self.generator.mask(where, self.size)

    def _tcp(
        self,
        where: Where,
        flags: tuple[Amount, Amount],
        packets: tuple[Amount, Amount],
        sizes: tuple[Amount, Amount],
        seconds: Amount,
        app: str = "",
    ) -> Self:
        return self._shape(where, TCP, app, flags, packets, sizes, seconds)

    def _shape(
        self,
        where: Where,
        proto: int,
        app: str,
        flags: tuple[Amount, Amount],
        packets: tuple[Amount, Amount],
        sizes: tuple[Amount, Amount],
        seconds: Amount,
    ) -> Self:
        # Suricata's age is the difference of two whole seconds, so it depends on when the flow began.
        age = np.minimum(self.flows["start"] % 1 + seconds, 86400)
        columns: dict[str, Amount] = {
            "proto": proto,
            "app": APPS.index(app),
            "age": age,
            **dict.fromkeys(COUNTS, 0),
        }
        for name, (to_server, to_client) in {"flags": flags, "pkts": packets, "bytes": sizes}.items():
            columns |= {f"{name}_ts": to_server, f"{name}_tc": to_client}
        return self._set(where, **columns)

    def _set(self, where: Where, **columns: Amount) -> Self:
        chosen = True if isinstance(where, float) and where == 1 else self.chosen(where)
        for name, values in columns.items():
            np.copyto(self.flows[name], values, casting="unsafe", where=chosen)
        return self
