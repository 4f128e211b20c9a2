"""When to save the state, and writing each alert only after the state that produced it is safe."""

import math
import os
import time
from collections.abc import Callable
from pathlib import Path

from fedids.sidecar.service.faults import Faults
from fedids.sidecar.service.outbox import Outbox, complaint

# Firewalls have small flash disks. Saving seldom loses nothing: after a crash the log is read again
# from the last checkpoint, and no alert was written after that.
SAVE_SECONDS = 300
ALERT_SECONDS = 2  # An alert is written at once, but in a run of alerts no more often than this.


class Recorder:
    def __init__(self, outbox: Outbox, save: Callable[[str], None], alerts: Path, faults: Faults) -> None:
        self.alerts = alerts
        self._outbox, self._save, self._faults = outbox, save, faults
        self._pending: list[bytes] = []
        self._serial = ""  # Names the unsaved state; empty when there is none.
        self._saved_at = self._alerted_at = self._failed_at = -math.inf

    @property
    def held(self) -> bool:
        """Alerts cannot be written. Reading must wait, so that the log itself keeps what follows."""
        return bool(self._outbox.lines or (self._pending and self._faults.current["state"]))

    def note(self, alerts: list[bytes]) -> None:
        """The state has changed, and produced these alerts."""
        self._pending += alerts
        self._serial = os.urandom(8).hex()

    def flush(self, now: bool = False) -> None:
        """Do what is due or, with `now`, everything."""
        moment = time.monotonic()
        if not now and moment - self._failed_at < ALERT_SECONDS:
            return
        if (self._outbox.lines or self._faults.current["alerts"]) and not self._deliver():
            self._failed_at = moment
            if self._outbox.lines:
                return
        due = (
            moment - self._alerted_at >= ALERT_SECONDS
            if self._pending
            else moment - self._saved_at >= SAVE_SECONDS
        )
        if self._serial and (due or now) and not self._commit():
            self._failed_at = moment

    def _commit(self) -> bool:
        try:
            if self._pending:
                self._outbox.prepare(self._serial, self._pending)
            self._save(self._serial)
        except OSError as error:
            self._faults.set("state", f"Cannot save the state: {_reason(error)}. Alerts wait until it can")
            return False
        self._faults.set("state", "")
        self._saved_at, self._serial = time.monotonic(), ""
        if not self._pending:
            return True
        self._alerted_at = self._saved_at
        self._outbox.lines, self._pending = self._pending, []
        return self._deliver()

    def _deliver(self) -> bool:
        try:
            self._outbox.deliver(self.alerts)
        except OSError as error:
            self._faults.set("alerts", complaint(self.alerts, error))
            return False
        self._faults.set("alerts", "")
        return True


def _reason(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror)
