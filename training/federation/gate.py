"""What each end lets through of all that NVFlare could carry.

NVFlare can also deploy jobs, run shell commands, fetch logs and pass messages from site to site, and a
site checks the rights for those only when the server asks it to. So each message is held against a
short list here, before its payload is decoded, by the name in the sender's certificate.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple

TOPIC = "fedids"
COORDINATOR = "server"  # Its name in NVFlare's routes.
NOT_A_MEMBER = "not a member of this federation"
NOT_ALLOWED = "fedids does not allow this message"

# Membership is registering and heartbeats. Flow control is about a stream that the receiving end sent.
Purpose = Literal["membership", "request", "answer", "flow control", "other"]


class Envelope(NamedTuple):
    certificate: str | None  # The name in the connection's certificate. The rest is what the sender claims.
    origin: str | None
    destination: str | None
    is_request: bool  # To NVFlare, each part of a stream is one, also when the stream holds an answer.
    purpose: Purpose


def coordinator_rejection(message: Envelope, admitted: Collection[str]) -> str | None:
    if message.certificate not in admitted:
        return NOT_A_MEMBER
    direct = (message.origin, message.destination) == (message.certificate, COORDINATOR)
    return None if direct and message.purpose in ("membership", "answer", "flow control") else NOT_ALLOWED


def site_rejection(message: Envelope) -> str | None:
    wanted = not message.is_request or message.purpose in ("request", "flow control")
    return None if message.origin == COORDINATOR and wanted else NOT_ALLOWED
