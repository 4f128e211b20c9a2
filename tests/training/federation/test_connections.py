from fedids.training.federation import wire
from fedids.training.federation.connections import Connections
from fedids.training.learning.state import pack
from support.sidecar import wait_for


class LosesTheFirstAnswer:
    def __init__(self):
        self.waits = []

    def is_connected(self, site):
        return True

    def ask(self, site, request, seconds):
        self.waits.append(seconds)
        return pack(wire.Status("idle", None, 0, None)) if len(self.waits) > 1 else None


def test_a_lost_greeting_does_not_cost_the_whole_patience():
    transport = LosesTheFirstAnswer()
    connections = Connections(transport, patience=600)
    connections.follow(["lab"])
    wait_for(lambda: connections.peers["lab"].status, "the site")
    connections.follow([])
    assert transport.waits[0] <= 2
