"""What each end lets through of all that NVFlare could carry.

NVFlare can also deploy jobs, run shell commands, fetch logs and pass messages from site to site, and a
site checks the rights for those only when the server asks it to. So each message is held against a
short list here, before its payload is decoded, by the name in the sender's certificate.
"""

from collections.abc import Collection
from typing import Any

from nvflare.fuel.f3.cellnet.defs import (
    CellChannel,
    CellChannelTopic,
    MessageHeaderKey,
    MessagePropKey,
    MessageType,
)
from nvflare.fuel.f3.cellnet.fqcn import FQCN
from nvflare.fuel.f3.streaming.stream_const import STREAM_CHANNEL, STREAM_DATA_TOPIC, StreamHeaderKey

TOPIC = "fedids"
NOT_A_MEMBER = "not a member of this federation"
NOT_ALLOWED = "fedids does not allow this message"

_MEMBERSHIP = CellChannelTopic.Challenge, CellChannelTopic.Register, CellChannelTopic.HEART_BEAT
_FROM_SITE = {
    *((CellChannel.SERVER_MAIN, topic) for topic in _MEMBERSHIP),
    (CellChannel.RETURN_ONLY, f"{CellChannel.AUX_COMMUNICATION}:{TOPIC}"),
}
_FROM_COORDINATOR = {(CellChannel.AUX_COMMUNICATION, TOPIC)}


def coordinator_objection(message: Any, admitted: Collection[str]) -> str | None:
    sender = message.get_prop(MessagePropKey.COMMON_NAME)
    if sender not in admitted:
        return NOT_A_MEMBER
    route = message.get_header(MessageHeaderKey.ORIGIN), message.get_header(MessageHeaderKey.DESTINATION)
    return None if route == (sender, FQCN.ROOT_SERVER) and _is_for(message, _FROM_SITE) else NOT_ALLOWED


def site_objection(message: Any) -> str | None:
    direct = message.get_header(MessageHeaderKey.ORIGIN) == FQCN.ROOT_SERVER
    wanted = not is_request(message) or _is_for(message, _FROM_COORDINATOR)
    return None if direct and wanted else NOT_ALLOWED


def is_request(message: Any) -> bool:
    return bool(message.get_header(MessageHeaderKey.MSG_TYPE) == MessageType.REQ)


def _is_for(message: Any, purposes: Collection[tuple[str, str]]) -> bool:
    header = message.get_header
    if header(MessageHeaderKey.CHANNEL) != STREAM_CHANNEL:
        return (header(MessageHeaderKey.CHANNEL), header(MessageHeaderKey.TOPIC)) in purposes
    if header(MessageHeaderKey.TOPIC) != STREAM_DATA_TOPIC:
        return True  # An acknowledgement or an error, about a stream that this end sent.
    return (header(StreamHeaderKey.CHANNEL), header(StreamHeaderKey.TOPIC)) in purposes
