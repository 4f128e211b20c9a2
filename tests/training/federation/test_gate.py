"""The messages that a real federation's test cannot easily produce."""

import pytest
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey, MessagePropKey, MessageType
from nvflare.fuel.f3.message import Message

from fedids.training.federation import gate, internals


def message(certificate="hr", origin="hr", destination="server", channel="task", topic="heart_beat"):
    key = MessageHeaderKey
    made = Message({key.ORIGIN: origin, key.DESTINATION: destination, key.CHANNEL: channel, key.TOPIC: topic})
    made.set_header(key.MSG_TYPE, MessageType.REQ)
    made.set_prop(MessagePropKey.COMMON_NAME, certificate)
    return internals.envelope(made)


@pytest.mark.parametrize(
    ("change", "rejection"),
    [
        ({}, None),
        ({"certificate": "revoked"}, gate.NOT_A_MEMBER),
        ({"certificate": None}, gate.NOT_A_MEMBER),
        ({"origin": "lab"}, gate.NOT_ALLOWED),
        ({"destination": "lab"}, gate.NOT_ALLOWED),
        ({"channel": "hci_channel"}, gate.NOT_ALLOWED),
    ],
)
def test_a_site_speaks_only_for_itself_and_only_to_the_coordinator(change, rejection):
    assert gate.coordinator_rejection(message(**change), {"hr", "lab"}) == rejection


def test_a_site_takes_requests_only_from_the_coordinator():
    request = {"destination": "hr", "channel": "aux_communication", "topic": gate.TOPIC}
    assert gate.site_rejection(message(origin="server", **request)) is None
    assert gate.site_rejection(message(origin="lab", **request)) == gate.NOT_ALLOWED
