"""Lines of an EVE log as batches of records, with an account of the lines that could not be read."""

import re
from collections import Counter
from typing import NamedTuple

import msgspec
import numpy as np

from fedids.sidecar.eve.batch import Batch, RecordTypes
from fedids.sidecar.eve.columns import to_flows
from fedids.sidecar.eve.events import Event, Typed, event_with
from fedids.sidecar.eve.logins import RefusedLogins

MAX_LINE = 4 << 20

_TYPED = msgspec.json.Decoder(Typed)
_UNREADABLE = (ValueError, RecursionError, msgspec.DecodeError)
_BETWEEN_NULS = re.compile(rb"[^\0]+")


class BadLine(NamedTuple):
    number: int
    reason: str

    def __str__(self) -> str:
        return f"line {self.number:,}: {self.reason}"


class Decoder:
    def __init__(self, record_types: RecordTypes | None = None) -> None:
        self.lines = 0
        self.flows = 0
        self.bad_lines = 0
        self.first_bad: BadLine | None = None
        self.logins = RefusedLogins()
        # Counted only until the first flow record, to explain a log that has none.
        self.other_types: Counter[str] = Counter()
        self._record_types = record_types or {}
        # Not strict, because some log shippers quote numbers.
        self._events = msgspec.json.Decoder(event_with(self._record_types), strict=False)

    def decode(self, block: bytes, sensor: str = "") -> Batch:
        """The records in these whole lines, in order. `sensor` stands in for a record's missing `host`."""
        try:
            events = self._events.decode_lines(block)
            flows = to_flows(events)
        except _UNREADABLE:
            events = self._readable_events(block)
            flows = to_flows(events)
        records = self._others(events) if len(flows) < len(events) else {}
        self.logins.credit(flows)
        flows["position"] = np.arange(self.flows, self.flows + len(flows))
        self.flows += len(flows)
        self.lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        return Batch(flows, records)

    def _others(self, events: list[Event]) -> dict[str, list[Event]]:
        for event in [e for e in events if e.ftp or e.http]:
            self.logins.note(event)
        if not self.flows and len(self.other_types) < 100:
            self.other_types.update(event.event_type[:40] for event in events)
        return {
            name: [event for event in events if event.event_type == name and getattr(event, name) is not None]
            for name in self._record_types
        }

    def _readable_events(self, block: bytes) -> list[Event]:
        events = []
        for number, line in enumerate(block.split(b"\n"), self.lines + 1):
            # A crash can leave NUL bytes, with a whole record right after them.
            for piece in _BETWEEN_NULS.findall(line) if b"\0" in line else (line,):
                try:
                    events += self._decode_line(piece)
                except _UNREADABLE as error:
                    self.bad_lines += 1
                    self.first_bad = self.first_bad or BadLine(number, _reason(error))
        return events

    def _decode_line(self, line: bytes) -> list[Event]:
        if len(line) >= MAX_LINE:
            raise ValueError(f"it is longer than the limit of {MAX_LINE >> 20} MB")
        # What stands before the record is a syslog prefix or a byte-order mark.
        prefix, brace, rest = line.decode("utf-8", "replace").partition("{")
        if not brace:
            if prefix.strip("\ufeff\x1a \t\r"):
                raise ValueError("it is not a JSON record")
            return []
        try:
            events = self._events.decode_lines(brace + rest)
        except msgspec.ValidationError:
            if _TYPED.decode(brace + rest).event_type == "flow":
                raise
            return []  # A sound record of another type, whose keys mean something else.
        to_flows(events)
        return events


def _reason(error: Exception) -> str:
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)[:200]
