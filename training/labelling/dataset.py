"""A site's training data, and the file that holds it. It has addresses, and never leaves the site."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.atomic import replacing
from fedids.sidecar.detection.classes import CLASSES, NORMAL
from fedids.sidecar.errors import InputError
from fedids.sidecar.eve.flows import FLOW, Mask
from fedids.sidecar.features.context import CONTEXT
from fedids.sidecar.features.schema import VECTOR
from fedids.sidecar.service import stored
from fedids.training.labelling.labeller import Stratum
from fedids.training.labelling.sample import Examples, ranks
from fedids.training.rows import Rows

DATASET_FILE = "dataset.json"
FORMAT = 1

_LAYOUT = zlib.crc32(repr((FLOW.descr, VECTOR, CONTEXT, [c.name for c in CLASSES])).encode())

# A stratum's part in training, where ordinary traffic has 1. What the model knows needs only a reminder.
_CORRECTIVE_PART, _REMINDER_PART = 1.0, 0.1
_MOST_PARTS = 2.0  # Of all labelled strata together.
_FULL_PART_ROWS = 20  # A stratum with fewer rows gets less, or they would be learned by heart.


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
        """The last quarter of each stratum. Flows drawn at random would have near twins in training."""
        strata = self.examples.strata
        return ranks(strata, -self.examples.flows["start"]) < np.bincount(strata)[strata] // 4

    @cached_property
    def train(self) -> Rows:
        return self.rows[~self.is_held_out]

    @cached_property
    def chances(self) -> NDArray[np.float64]:
        """How often to draw each row of `train`, so that 30 labelled flows count beside 20,000 others."""
        strata = self.examples.strata[~self.is_held_out]
        sizes = np.bincount(strata, minlength=len(self.summary.strata))
        parts = np.array([self._part(index) for index in range(len(sizes))])
        parts *= np.minimum(sizes / _FULL_PART_ROWS, 1)
        parts[1:] /= max(parts[1:].sum() / _MOST_PARTS, 1)
        parts[0] = 1
        chances: NDArray[np.float64] = parts[strata] / sizes[strata]
        return chances

    def _part(self, index: int) -> float:
        stratum = self.summary.strata[index]
        if not stratum.corrective:
            return _REMINDER_PART
        if stratum.kind == NORMAL:
            return _CORRECTIVE_PART
        # If the model finds most of an attack, the rest may well be its host's ordinary traffic.
        found, missed = self.summary.flows[index - 1 : index + 1]
        return _CORRECTIVE_PART * missed / max(found + missed, 1)


class _Stored(msgspec.Struct):
    format: int
    layout: int
    summary: Summary
    arrays: tuple[bytes, bytes, bytes]  # Those of Examples, compressed.


def save_dataset(folder: Path, dataset: Dataset) -> None:
    flows, vector, context = (zlib.compress(array.tobytes(), 1) for array in dataset.examples)
    with replacing(folder / DATASET_FILE, 0o600) as file:
        file.write(msgspec.json.encode(_Stored(FORMAT, _LAYOUT, dataset.summary, (flows, vector, context))))


class Unusable(InputError):
    """The dataset is missing, damaged or outdated, so it has to be made again."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem}; make it with `fedids-train dataset`")
        self.problem = problem


def load_dataset(folder: Path) -> Dataset:
    path = folder / DATASET_FILE
    try:
        record = stored.decode(path.read_bytes(), _Stored, FORMAT, path)
        if record.layout != _LAYOUT:
            raise Unusable(f"{path} has other features than this fedids builds")
        raw_flows, raw_vector, raw_context = map(zlib.decompress, record.arrays)
        flows = np.frombuffer(raw_flows, FLOW)
        vector = np.frombuffer(raw_vector, np.float32).reshape(len(flows), len(VECTOR))
        context = np.frombuffer(raw_context, np.float32).reshape(len(flows), len(CONTEXT))
        strata = record.summary.strata
        if not all(
            0 <= tag < len(strata) and 0 <= strata[tag].kind < len(CLASSES) for tag in {*flows["tag"]}
        ):
            raise ValueError("it has unknown classes")
    except FileNotFoundError:
        raise Unusable(f"{folder} has no {DATASET_FILE}") from None
    except (msgspec.DecodeError, zlib.error, ValueError) as error:
        raise Unusable(f"{path} is damaged ({error})") from error
    return Dataset(Examples(flows, vector, context), record.summary)
