"""What the service says about the traffic and the log, at a rate that cannot fill the journal."""

import time
from pathlib import Path

from fedids.sidecar.detection.incident import Incident
from fedids.sidecar.eve.decoder import MAX_LINE, Decoder
from fedids.sidecar.eve.wrong_files import why_no_flows
from fedids.sidecar.service.follower import Losses
from fedids.sidecar.terminal import counted, say

_QUIET_SECONDS = 600
_FLOWS_DUE_SECONDS = 120  # With stock timeouts, a Suricata that has just started logs a flow within 71 s.


class Remarks:
    def __init__(self, decoder: Decoder, log: Path) -> None:
        self._decoder, self._log = decoder, log
        self._said: dict[str, tuple[int, float]] = {}
        self._flows_due = time.monotonic() + _FLOWS_DUE_SECONDS

    def on_incident(self, incident: Incident) -> None:
        if not incident.update:
            source = "" if incident.many_sources else f" ({incident.label} from {incident.src_ip})"
            say(f"Incident {incident.id}: {incident.evidence}{source}")

    def on_tick(self, losses: Losses) -> None:
        decoder = self._decoder
        if count := self._news("bad", decoder.bad_lines):
            reason = decoder.first_bad.reason if decoder.first_bad else "unknown"
            say(f"Skipped {counted(count, 'unreadable line')} in {self._log}. The first: {reason}")
            decoder.first_bad = None
        if count := self._news("long", losses.long_lines):
            say(f"Skipped {counted(count, 'line')} of more than {MAX_LINE >> 20} MB in {self._log}")
        if count := self._news("lost", losses.lost_bytes):
            say(
                f"{counted(count, 'byte')} of {self._log} were truncated or deleted before they could be read"
            )
        if decoder.lines and not decoder.flows and time.monotonic() > self._flows_due:
            self._flows_due = float("inf")
            say(why_no_flows(str(self._log), decoder))

    def _news(self, topic: str, total: int) -> int:
        """How much the total has grown since it was last mentioned, if it is time to mention it again."""
        said, quiet_until = self._said.get(topic, (0, 0))
        if total == said or time.monotonic() < quiet_until:
            return 0
        self._said[topic] = total, time.monotonic() + _QUIET_SECONDS
        return total - said
