"""Refused logins, which Suricata logs apart from the flow that they belong to."""

from itertools import islice

import numpy as np

from fedids.sidecar.eve.events import Event
from fedids.sidecar.eve.flows import TCP, Flows

MOST_WAITING = 50_000


class RefusedLogins:
    """Counts FTP 530 and HTTP 401 replies by `flow_id` until their flow's record comes."""

    def __init__(self) -> None:
        self.waiting: dict[int, int] = {}

    def note(self, event: Event) -> None:
        if event.event_type == "ftp" and event.ftp:
            refusals = event.ftp.completion_code.count("530")
        else:
            refusals = event.event_type == "http" and event.http is not None and event.http.status == 401
        if refusals and event.flow_id:
            if len(self.waiting) >= MOST_WAITING:
                self.waiting = dict(islice(self.waiting.items(), MOST_WAITING // 2, None))
            self.waiting[event.flow_id] = self.waiting.get(event.flow_id, 0) + refusals

    def credit(self, flows: Flows) -> None:
        """Move the waiting counts into the flows that they belong to."""
        if self.waiting:
            rows = np.flatnonzero((flows["proto"] == TCP) & (flows["app"] > 0))
            counts = np.array([self.waiting.pop(i, 0) for i in flows["flow_id"][rows].tolist()], int)
            flows["failed_logins"][rows] = np.minimum(flows["failed_logins"][rows] + counts, 2**16 - 1)
