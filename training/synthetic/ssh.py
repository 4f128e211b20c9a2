"""SSH connections. Those that log in and those that are refused begin alike, and differ by little."""

import numpy as np

from fedids.sidecar.eve.transactions import LIBRARY, SCANNER, USERS_CLIENT
from fedids.training.synthetic.scenario import Scenario
from fedids.training.synthetic.traffic import Amount, Traffic, Where


class Ssh:
    """One client program and one kind of server."""

    def __init__(self, s: Scenario, hostile: bool) -> None:
        self._s = s
        odds = {LIBRARY: 7, USERS_CLIENT: 3, SCANNER: 0.7} if hostile else {LIBRARY: 2, USERS_CLIENT: 7.0}
        self.client = s.weighted(odds)
        users = self.client == USERS_CLIENT
        # The key exchange: a hybrid one adds a kilobyte each way, and a classic group or an RSA key less.
        hybrid, group = s.chance(0.45 if users else 0.07), s.pick(0, 0, 0, 0, 256, 512)
        up = (s.share(1100, 1750) if users else s.between(450, 1600)) + 1170 * hybrid + group
        down = (
            s.pick(s.share(1450, 1900), s.share(1450, 1900), s.share(700, 1450)) + 1050 * hybrid + 2 * group
        )
        self._greeting = up, down + s.pick(0, 0, 0, s.share(450, 950))
        self._packets = s.count(10, 13) + 2 * users * s.pick(0, 1, 1), s.count(9, 13)
        sent = s.pick(1, 2, 3) if users else s.pick(1, 1, 1, 2)
        self._each_try = sent, s.pick(1, 2, 2, 2), s.count(52, 150), s.count(36, 90)

    def refused(self, flows: Traffic, tries: Amount, seconds: Amount, where: Where = 1.0) -> Traffic:
        s, n = self._s, flows.size
        packets_up, packets_down, up, down = self._each_try
        padding = s.pick(0, 8, 16) * s.mask(s.share(0, 0.4), n)  # A cipher pads a password to whole blocks.
        more = tries * up + padding, tries * down
        return self._after_greeting(flows, (tries * packets_up, tries * packets_down), more, seconds, where)

    def sessions(
        self, flows: Traffic, work: tuple[Amount, Amount], turns: Amount, seconds: Amount, where: Where = 1.0
    ) -> Traffic:
        """A login, a channel, and `work` bytes each way in it."""
        s = self._s
        login = (
            s.pick(s.share(450, 900), s.share(600, 2200)),
            s.pick(s.share(900, 1700), s.share(900, 2300), s.share(350, 900)),
        )
        up, down = (np.minimum(side, 1e9) for side in work)
        acks = s.share(0.1, 0.6)
        steps = s.count(7, 13)  # Here, unlike in guessing, the client sends at least as many as the server.
        packets = (
            steps + turns + up // 1448 + down // 1448 * acks,
            steps - s.pick(0, 1, 2) + turns * s.share(0.6, 1.2) + down // 1448 + up // 1448 * acks,
        )
        return self._after_greeting(flows, packets, (login[0] + up, login[1] + down), seconds, where)

    def _after_greeting(
        self,
        flows: Traffic,
        packets: tuple[Amount, Amount],
        payload: tuple[Amount, Amount],
        seconds: Amount,
        where: Where,
    ) -> Traffic:
        s, chosen = self._s, flows.chosen(where)
        up, down = (
            first + more + s.integers(0, s.pick(0, 1, 2), flows.size)
            for first, more in zip(self._packets, packets, strict=True)
        )
        sizes = self._greeting[0] + payload[0], self._greeting[1] + payload[1]
        return flows.exchange("ssh", (up, down), sizes, seconds, chosen).showing(chosen, client=self.client)
