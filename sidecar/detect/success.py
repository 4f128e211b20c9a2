"""Whether guessing seems to have found a password."""

import msgspec
import numpy as np

from fedids.sidecar.eve.flows import Flows
from fedids.sidecar.features import logins
from fedids.sidecar.features.connection import payloads

# An SSH session that logged in goes on to open a channel, which no refused one does.
FEWEST_SESSION_PACKETS = 19
_MORE_SENT, _MORE_RECEIVED = 150, 900  # Bytes, beyond those of the guesses.
_LIKE_THE_REST = 1.4  # A flagged flow that is larger than this times the mean may itself be the session.


class Guesses(msgspec.Struct):
    """The sizes of an incident's SSH guesses, which depend on both ends' key exchange."""

    flows: int = 0
    sent: float = 0  # Sums of payload.
    received: float = 0
    most_received: float = 0

    def add(self, flows: Flows) -> None:
        sent, received = payloads(flows.compress(logins.is_ssh(flows) & (flows["pkts_tc"] > 8)))
        if len(sent):
            self.flows += len(sent)
            self.sent, self.received = self.sent + float(sent.sum()), self.received + float(received.sum())
            alike = received <= _LIKE_THE_REST * self.received / self.flows
            self.most_received = float(received.max(where=alike, initial=self.most_received))

    def first_success(self, flows: Flows) -> np.void | None:
        """Among later flows of the same source to a guessed service: a login, or a longer SSH session."""
        succeeded = flows["logins"] > flows["weak_logins"]
        if self.flows:
            sent, received = payloads(flows)
            longer = (sent >= self.sent / self.flows + _MORE_SENT) & (
                received >= self.most_received + _MORE_RECEIVED
            )
            succeeded |= logins.is_ssh(flows) & longer
        return flows[succeeded.argmax()] if succeeded.any() else None
