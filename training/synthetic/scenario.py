"""The place and time of a scene: its hosts, its length, and when flows start."""

import numpy as np

from fedids.sidecar.eve.flows import Mask
from fedids.training.synthetic.random_generator import Floats, Ints, RandomGenerator

# Until the sensor writes it out, an address is an IPv4 number, with this bit set if it stands for IPv6.
IPV6 = 1 << 32
_LAN = 10 << 24


def is_inside(hosts: Ints) -> Mask:
    inside: Mask = hosts % IPV6 >> 24 == _LAN >> 24
    return inside


def moved_outside(hosts: Ints) -> Ints:
    moved: Ints = hosts + (35 << 24)
    return moved


class Scenario(RandomGenerator):
    def __init__(self, *seed: int) -> None:
        super().__init__(*seed)
        self.seconds = 60.0
        self.limit = 1000  # About the most flows that one actor may make.
        self.reuse = 0.0  # How often an actor gets a host that another actor has.
        self.ipv6 = False
        self._used_hosts: list[int] = []
        self._next_inside = _LAN + 1

    def inside(self, size: int) -> Ints:
        """Local hosts that no actor has yet."""
        self._next_inside += size
        return np.arange(self._next_inside - size, self._next_inside) | self.ipv6 * IPV6

    def outside(self, size: int) -> Ints:
        return self.integers(11 << 24, (224 << 24) - 1, size) | self.ipv6 * IPV6

    def hosts(self, size: int) -> Ints:
        return self.inside(size) if self.chance(0.5) else self.outside(size)

    def host(self, other_than: int = 0) -> int:
        """One local host, which may be busy with other things too."""
        if self._used_hosts and self.chance(self.reuse):
            known = self.pick(*self._used_hosts[:12]) | self.ipv6 * IPV6
            if known != other_than:
                return known
        new = int(self.inside(1)[0])
        self._used_hosts.append(new & ~IPV6)
        return new

    def pair(self) -> tuple[int, int]:
        first = self.host()
        return first, self.host(other_than=first)

    def group_address(self) -> int:
        """A multicast or broadcast address. A subnet's broadcast address looks like any host's."""
        if self.ipv6:
            return 0xE00000FB | IPV6
        return self.pick(0xE00000FB, 0xEFFFFFFA, 0xFFFFFFFF, _LAN | 0xFFFFFF)

    def fitting(self, rate: float) -> int:
        """How many flows an actor at that rate makes in this scene."""
        return int(np.clip(rate * self.seconds, 3, self.limit))

    def at_random(self, size: int, rate: float) -> Floats:
        return self._placed(np.cumsum(self.rng.exponential(1 / rate, size)))

    def steadily(self, size: int, rate: float) -> Floats:
        return self._placed(np.cumsum(self.around(1 / rate, self.between(0.003, 0.4), size)))

    def in_bursts(self, size: int, rate: float, burst: int, within: float) -> Floats:
        """Waves of `burst` flows that start `within` seconds, as parallel workers make them."""
        waves = self.pick(self.at_random, self.steadily)(size // burst + 1, rate / burst)
        return np.sort(np.repeat(waves, burst)[:size] + self.rng.random(size) * within)

    def somehow(self, size: int, rate: float) -> Floats:
        if self.chance(0.35):
            burst = self.count(2, 40)
            return self.in_bursts(size, rate, burst, burst / rate * self.between(0.003, 0.5))
        return self.pick(self.at_random, self.steadily)(size, rate)

    def _placed(self, times: Floats) -> Floats:
        placed: Floats = times - times[0] + self.share(0, max(self.seconds - (times[-1] - times[0]), 1))
        return placed
