from fedids.training.federation import wire
from fedids.training.federation.hub import Hub
from fedids.training.learning.state import pack
from support.sidecar import wait_for


class LosesTheFirstAnswer:
    def __init__(self):
        self.waits = []

    def is_connected(self, site):
        return True

    def ask(self, site, request, seconds):
        self.waits.append(seconds)
        return pack(wire.Presence("idle", None, 0, None)) if len(self.waits) > 1 else None


def test_a_lost_greeting_does_not_cost_the_whole_patience():
    transport = LosesTheFirstAnswer()
    hub = Hub(transport, patience=600)
    hub.follow(["lab"])
    wait_for(lambda: hub.peers["lab"].presence, "the site")
    hub.follow([])
    assert transport.waits[0] <= 2
