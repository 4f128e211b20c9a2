"""The messages that a real federation's test cannot easily produce."""

import pytest
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey, MessagePropKey, MessageType
from nvflare.fuel.f3.message import Message

from fedids.training.federation import gate


def message(certificate="hr", origin="hr", destination="server", channel="task", topic="heart_beat"):
    key = MessageHeaderKey
    made = Message({key.ORIGIN: origin, key.DESTINATION: destination, key.CHANNEL: channel, key.TOPIC: topic})
    made.set_header(key.MSG_TYPE, MessageType.REQ)
    made.set_prop(MessagePropKey.COMMON_NAME, certificate)
    return made


@pytest.mark.parametrize(
    ("change", "objection"),
    [
        ({}, None),
        ({"certificate": "revoked"}, gate.NOT_A_MEMBER),
        ({"certificate": None}, gate.NOT_A_MEMBER),
        ({"origin": "lab"}, gate.NOT_ALLOWED),
        ({"destination": "lab"}, gate.NOT_ALLOWED),
        ({"channel": "hci_channel"}, gate.NOT_ALLOWED),
    ],
)
def test_a_site_speaks_only_for_itself_and_only_to_the_coordinator(change, objection):
    assert gate.coordinator_objection(message(**change), {"hr", "lab"}) == objection


def test_a_site_takes_turns_only_from_the_coordinator():
    turn = {"destination": "hr", "channel": "aux_communication", "topic": gate.TOPIC}
    assert gate.site_objection(message(origin="server", **turn)) is None
    assert gate.site_objection(message(origin="lab", **turn)) == gate.NOT_ALLOWED
