"""Grouping a batch's rows by key with one sort, which is what every window builds on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.eve.addresses import Addresses
from fedids.sidecar.eve.flows import Flows

Keys = NDArray[np.uint64]
Rows = NDArray[np.intp]

_ROW_BITS = 18
MOST_ROWS = 1 << _ROW_BITS
_ROW = np.uint64(MOST_ROWS - 1)
_ODD, _OTHER_ODD, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93), np.uint64(32)


def combine(keys: Keys, more: NDArray[Any]) -> Keys:
    """A well-mixed key for each pair of a key and an unsigned number. The order matters."""
    mixed: Keys = keys * _ODD
    mixed ^= mixed >> _HALF
    mixed += more
    mixed *= _OTHER_ODD
    mixed ^= mixed >> _HALF
    mixed *= _ODD
    return mixed


def address_keys(addresses: Addresses) -> Keys:
    return combine(addresses[:, 0], addresses[:, 1])


def host_keys(flows: Flows, side: str) -> Keys:
    """For "src" or "dest". In zone 0, a host's key is that of its address."""
    keys: Keys = address_keys(flows[side]) + flows[f"{side}_zone"] * _OTHER_ODD
    return keys


class Groups:
    """Rows with the same key, side by side and each in their original order.

    A "place" is a position in that arrangement. Keys are told apart by their top 46 bits.
    """

    def __init__(self, keys: Keys) -> None:
        if len(keys) > MOST_ROWS:
            raise ValueError(f"a batch has at most {MOST_ROWS} rows")
        self.places = np.arange(len(keys))
        self._sorted = keys & ~_ROW | self.places.view(np.uint64)
        self._sorted.sort()
        self.keys: Keys = self._sorted & ~_ROW  # By place.
        self.row_at: Rows = (self._sorted & _ROW).view(np.intp)
        self.place_of: Rows = np.empty_like(self.places)
        self.place_of[self.row_at] = self.places

    def is_first(self) -> NDArray[np.bool_]:
        """For each place, whether a group begins there."""
        first = np.ones(len(self.keys), bool)
        np.not_equal(self.keys[1:], self.keys[:-1], out=first[1:])
        return first

    def window_begins(self, oldest_row: Rows) -> Rows:
        """For each place, the first place in its group whose row is not before its `oldest_row`."""
        begins: Rows = self._sorted.searchsorted(self.keys | oldest_row.take(self.row_at).view(np.uint64))
        return begins
