"""Labelled rows, and the file that holds them."""

import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.atomic import replacing
from fedids.sidecar.detection.classes import CLASSES
from fedids.sidecar.errors import InputError
from fedids.sidecar.features.context import CONTEXT
from fedids.sidecar.features.schema import VECTOR, Matrix

FORMAT = 1
MAX_BYTES = 4 << 30  # Of one file, unpacked.

Labels = NDArray[np.int64]

_LAYOUT = {"features": VECTOR, "context_names": CONTEXT, "classes": tuple(c.name for c in CLASSES)}


@dataclass(frozen=True, eq=False)
class Rows:
    vector: Matrix  # The 122 unscaled features.
    context: Matrix  # The second input; all zeros where a source has none.
    labels: Labels  # Indices in CLASSES.

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: slice | NDArray[Any]) -> Self:
        return type(self)(self.vector[chosen], self.context[chosen], self.labels[chosen])

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        every = [cls.empty(), *parts]
        return cls(
            np.concatenate([part.vector for part in every]),
            np.concatenate([part.context for part in every]),
            np.concatenate([part.labels for part in every]),
        )

    @classmethod
    def without_context(cls, vector: Matrix, labels: Labels) -> Self:
        return cls(vector, np.zeros((len(labels), len(CONTEXT)), np.float32), labels)

    @classmethod
    def empty(cls) -> Self:
        return cls.without_context(np.zeros((0, len(VECTOR)), np.float32), np.zeros(0, np.int64))

    def counts(self) -> dict[str, int]:
        """Rows by class name, for the classes that have any."""
        return {CLASSES[index].name: int(n) for index, n in enumerate(np.bincount(self.labels)) if n}

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {"format": FORMAT, **_LAYOUT, **vars(self)}
        with replacing(path, 0o600) as file:
            np.savez_compressed(file, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise InputError(f"{path} unpacks to more than {MAX_BYTES >> 30} GB")
            with np.load(path, allow_pickle=False) as stored:
                if (version := int(stored["format"])) > FORMAT:
                    raise InputError(f"{path} has format {version}, newer than this fedids reads; upgrade it")
                if any(tuple(stored[key]) != names for key, names in _LAYOUT.items()):
                    raise InputError(
                        f"{path} has other features or classes; run `fedids-train dataset` again"
                    )
                vector, context = (stored[key].astype(np.float32) for key in ("vector", "context"))
                rows = cls(vector, context, stored["labels"].astype(np.int64))
            rows._check()
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged, or not from `fedids-train dataset`: {error}") from error
        return rows

    def _check(self) -> None:
        shapes = self.vector.shape, self.context.shape, self.labels.shape
        if shapes != ((len(self), len(VECTOR)), (len(self), len(CONTEXT)), (len(self),)):
            raise ValueError("its arrays have the wrong shapes")
        if (
            not (np.isfinite(self.vector).all() and np.isfinite(self.context).all())
            or (self.vector < 0).any()
        ):
            raise ValueError("it has features that are negative or not finite")
        if ((self.labels < 0) | (self.labels >= len(CLASSES))).any():
            raise ValueError("it has unknown labels")
