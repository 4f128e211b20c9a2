"""A site's training data, and the file that holds it. It has addresses, and never leaves the site."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.stored import Damaged, Format
from fedids.sidecar.eve.flows import FLOW, Mask
from fedids.sidecar.features.context import CONTEXT
from fedids.sidecar.features.schema import VECTOR
from fedids.sidecar.model.classes import CLASSES
from fedids.training.data.rows import Rows
from fedids.training.data.sample import Examples, ranks
from fedids.training.labels.labeller import Stratum
from fedids.training.labels.oversampling import Oversampled, oversampled

DATASET_FILE = "dataset.json"

_LAYOUT = zlib.crc32(repr((FLOW.descr, VECTOR, CONTEXT, [c.name for c in CLASSES])).encode())


class Summary(msgspec.Struct, frozen=True):
    strata: list[Stratum]
    flows: list[int]  # Of each stratum, before sampling.
    left_out: dict[str, int]
    idle_lines: list[int]  # Labels that cover no flow.
    inputs: str  # A digest of what it was made from.


@dataclass(frozen=True, eq=False)
class Dataset:
    examples: Examples
    summary: Summary

    @cached_property
    def rows(self) -> Rows:
        kinds = np.array([stratum.kind for stratum in self.summary.strata])
        return Rows(self.examples.vector, self.examples.context, kinds[self.examples.strata])

    @cached_property
    def is_held_out(self) -> Mask:
        """The third quarter, by time, of each stratum.

        Flows drawn at random would have near twins in training. The last quarter has an activity's
        highest counts, and a dismissed alert would come back on them.
        """
        strata = self.examples.strata
        later, quarter = ranks(strata, -self.examples.flows["start"]), np.bincount(strata)[strata] // 4
        return (quarter <= later) & (later < 2 * quarter)

    @property
    def train(self) -> Rows:
        return self._oversampled.rows

    @property
    def sample_weights(self) -> NDArray[np.float64]:
        """How often to draw each row of `train`."""
        return self._oversampled.sample_weights

    @cached_property
    def _oversampled(self) -> Oversampled:
        taught = ~self.is_held_out
        return oversampled(
            self.rows[taught], self.examples.strata[taught], self.summary.strata, self.summary.flows
        )


class _Stored(msgspec.Struct):
    layout: int
    summary: Summary
    arrays: tuple[bytes, bytes, bytes]  # Those of Examples, compressed.


_FORMAT = Format(_Stored, mode=0o600)


def save_dataset(folder: Path, dataset: Dataset) -> None:
    flows, vector, context = (zlib.compress(array.tobytes(), 1) for array in dataset.examples)
    _FORMAT.save(folder / DATASET_FILE, _Stored(_LAYOUT, dataset.summary, (flows, vector, context)))


class Unusable(InputError):
    """The dataset is missing, damaged or outdated, so it has to be made again."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem}; make it with `fedids-train dataset`")
        self.problem = problem


def load_dataset(folder: Path) -> Dataset:
    path = folder / DATASET_FILE
    try:
        record = _FORMAT.decode(path.read_bytes(), path)
        if record.layout != _LAYOUT:
            raise Unusable(f"{path} has other features than this fedids builds")
        raw_flows, raw_vector, raw_context = map(zlib.decompress, record.arrays)
        flows = np.frombuffer(raw_flows, FLOW)
        vector = np.frombuffer(raw_vector, np.float32).reshape(len(flows), len(VECTOR))
        context = np.frombuffer(raw_context, np.float32).reshape(len(flows), len(CONTEXT))
        strata = record.summary.strata
        if not all(
            0 <= tag < len(strata) and 0 <= strata[tag].kind < len(CLASSES) for tag in {*flows["label"]}
        ):
            raise ValueError("it has unknown classes")
    except FileNotFoundError:
        raise Unusable(f"{folder} has no {DATASET_FILE}") from None
    except Damaged as error:
        raise Unusable(error.problem) from error
    except (zlib.error, ValueError) as error:
        raise Unusable(f"{path} is damaged ({error})") from error
    return Dataset(Examples(flows, vector, context), record.summary)
