"""dataset.json. It names its columns, flow fields and classes, so that a later release can have more."""

import base64
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedids.sidecar.base.arrays import Layout, by_name, layout_of
from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.locks import locked
from fedids.sidecar.base.stored import Damaged, Document, Format, TooNew
from fedids.sidecar.eve.flows import FLOW, Flows, join
from fedids.sidecar.eve.released import FLOW_LAYOUT_1
from fedids.sidecar.features.context import CONTEXT
from fedids.sidecar.features.schema import VECTOR, Matrix
from fedids.sidecar.model.classes import CLASS_INDEX
from fedids.training.data.released import CLASSES_1, CONTEXT_1
from fedids.training.data.rows import columns_by_name
from fedids.training.data.sample import Examples, Indices
from fedids.training.labels.dataset import Dataset, Summary
from fedids.training.labels.kinds import LEFT_OUT
from fedids.training.labels.surroundings import recomputed_context

DATASET_FILE = "dataset.json"


class _Arrays(msgspec.Struct):
    """Those of Examples, compressed."""

    flows: bytes
    vector: bytes
    context: bytes
    strata: bytes


class _Stored(msgspec.Struct):
    flow_fields: Layout
    features: tuple[str, ...]
    context: tuple[str, ...]
    classes: tuple[str, ...]  # A stratum's `kind` and a flow's `label` count in these.
    summary: Summary
    examples: _Arrays
    set_aside: _Arrays
    surroundings: bytes
    # Of the names, since a damaged one would pass for a column that the file lacks. Format 1 had none.
    checksum: int | None = None

    def __post_init__(self) -> None:
        names = msgspec.json.encode((self.flow_fields, self.features, self.context, self.classes))
        if self.checksum not in (None, zlib.crc32(names)):
            raise ValueError("the names of its columns do not fit their checksum")
        self.checksum = zlib.crc32(names)


def _to_2(old: Document) -> Document:
    """Format 1 had a flow's stratum in its field `tag`, and kept nothing beside the sample."""
    packed_flows, vector, context = old["arrays"]
    tagged = _unpacked(base64.b64decode(packed_flows), FLOW_LAYOUT_1)
    fields = [("label" if name == "tag" else name, *rest) for name, *rest in FLOW_LAYOUT_1]
    flows = tagged.view(fields).copy()
    flows["label"] = np.array([stratum["kind"] for stratum in old["summary"]["strata"]])[tagged["tag"]]
    nothing = zlib.compress(b"")
    return {
        "flow_fields": fields,
        "features": VECTOR,
        "context": CONTEXT_1,
        "classes": CLASSES_1,
        "summary": old["summary"],
        "examples": {
            "flows": _packed(flows),
            "vector": vector,
            "context": context,
            "strata": _packed(tagged["tag"]),
        },
        "set_aside": dict.fromkeys(("flows", "vector", "context", "strata"), nothing),
        "surroundings": nothing,
    }


_FORMAT = Format(
    _Stored,
    "restore it from a backup, or move it away to start again without the labelled flows of deleted logs",
    mode=0o600,
    migrations=(_to_2,),
)


def save_dataset(folder: Path, dataset: Dataset) -> None:
    examples, set_aside = (_Arrays(*map(_packed, part)) for part in (dataset.examples, dataset.set_aside))
    names = layout_of(FLOW), VECTOR, CONTEXT, tuple(CLASS_INDEX)
    stored = _Stored(*names, dataset.summary, examples, set_aside, _packed(dataset.surroundings))
    with locked(folder):  # `dataset` and `join` may both be saving.
        _FORMAT.save(folder / DATASET_FILE, stored)


def load_dataset(folder: Path) -> Dataset:
    if not (dataset := find_dataset(folder)):
        raise InputError(f"{folder} has no {DATASET_FILE}; make it with `fedids-train dataset`")
    return dataset


def find_dataset(folder: Path) -> Dataset | None:
    """With today's columns and classes. None only if there is no file: a damaged one is an error."""
    path = folder / DATASET_FILE
    if not (stored := _FORMAT.load(path)):
        return None
    if unknown := (set(stored.classes) - set(CLASS_INDEX)) | (set(stored.context) - set(CONTEXT)):
        raise TooNew(f"{path} has {min(unknown)[:60]!r}, which this fedids lacks; upgrade fedids")
    try:
        dataset = _dataset(stored)
    except (ValueError, TypeError, IndexError) as error:
        raise Damaged(path, error, _FORMAT.remedy) from error
    new_columns = tuple(name for name in CONTEXT if name not in stored.context)
    return _with_estimates(replace(dataset, new_columns=new_columns)) if new_columns else dataset


def _dataset(stored: _Stored) -> Dataset:
    # The last entry is the one that LEFT_OUT, being -1, selects.
    class_index = np.array([*(CLASS_INDEX[name] for name in stored.classes), LEFT_OUT])
    strata = [msgspec.structs.replace(s, kind=int(class_index[s.kind])) for s in stored.summary.strata]
    examples, set_aside = (
        _examples(stored, part, class_index) for part in (stored.examples, stored.set_aside)
    )
    kinds = np.array([stratum.kind for stratum in strata])
    if len(strata) != len(stored.summary.flows) or (kinds[examples.strata] != examples.labels).any():
        raise ValueError("its summary does not fit its flows")
    summary = msgspec.structs.replace(stored.summary, strata=strata)
    return Dataset(examples, summary, set_aside, _flows(stored, stored.surroundings))


def _examples(stored: _Stored, arrays: _Arrays, class_index: Indices) -> Examples:
    flows = _flows(stored, arrays.flows)
    flows["label"] = class_index[flows["label"]]

    def matrix(packed: bytes, names: tuple[str, ...], wanted: tuple[str, ...]) -> Matrix:
        values = _unpacked(packed, "<f4").reshape(len(flows), len(names))
        return values if names == wanted else columns_by_name(values, names, wanted)

    return Examples(
        flows,
        matrix(arrays.vector, stored.features, VECTOR),
        matrix(arrays.context, stored.context, CONTEXT),
        _unpacked(arrays.strata, "<i8").reshape(len(flows)),
    )


def _flows(stored: _Stored, packed: bytes) -> Flows:
    return by_name(_unpacked(packed, stored.flow_fields), FLOW)


def _with_estimates(dataset: Dataset) -> Dataset:
    rows, columns = np.flatnonzero(dataset.is_labelled), np.flatnonzero(np.isin(CONTEXT, dataset.new_columns))
    labelled = join([dataset.examples.flows.take(rows), dataset.set_aside.flows])
    estimates = recomputed_context(labelled, dataset.surroundings)[:, columns]
    dataset.examples.context[np.ix_(rows, columns)] = estimates[: len(rows)]
    dataset.set_aside.context[:, columns] = estimates[len(rows) :]
    return dataset


def _packed(array: NDArray[Any]) -> bytes:
    return zlib.compress(array.tobytes(), 1)


def _unpacked(packed: bytes, dtype: DTypeLike) -> NDArray[Any]:
    try:
        return np.frombuffer(zlib.decompress(packed), dtype)
    except zlib.error as error:
        raise ValueError(error) from error
