"""The end of a log, read as the service would read it."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

from fedids.sidecar.eve.decoder import Decoder
from fedids.sidecar.eve.events import Counters

_TAIL_BYTES = 8 << 20
_NEWEST_LINES = 1000


class _Ending(Counters):
    state: str = ""
    reason: str = ""


class LogTail:
    def __init__(self, path: Path) -> None:
        self.path, self.decoder, self.newest = path, Decoder(), Decoder()
        self._lines = _last_lines(path)
        self.flows = self.decoder.decode(self._lines).flows
        self.newest.decode(b"".join(self._lines.splitlines(keepends=True)[-_NEWEST_LINES:]))

    def delays(self) -> list[float]:
        """For each unanswered or closed flow that timed out: the seconds from its end to its record."""
        delays = []
        for record in Decoder({"flow": _Ending}).decode(self._lines).records.get("flow", ()):
            if record.flow.state in ("new", "closed") and record.flow.reason == "timeout":
                with suppress(TypeError, ValueError):
                    written, end = map(datetime.fromisoformat, (record.timestamp, record.flow.end))
                    delays.append((written - end).total_seconds())
        return delays


def _last_lines(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            start = file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
            tail = file.read(_TAIL_BYTES)
    except OSError:
        return b""
    return tail[tail.find(b"\n") + 1 if start else 0 : tail.rfind(b"\n") + 1]
