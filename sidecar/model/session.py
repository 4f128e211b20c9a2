"""Running a model file with ONNX Runtime."""

import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime

import fedids.models
from fedids.sidecar.base.errors import InputError
from fedids.sidecar.features.context import CONTEXT
from fedids.sidecar.features.schema import VECTOR, Matrix
from fedids.sidecar.model.metadata import CONTEXT_INPUT, FEATURES_INPUT, OUTPUT, read_info

BUNDLED = Path(fedids.models.__file__).with_name("model.onnx")
MAX_BYTES = 64 << 20
_ROWS_A_CALL = 512  # Keeps the layers' values in the processor's cache.


class Model:
    """A pool of sessions, one per worker, that share out each batch."""

    def __init__(self, path: Path | None = None, workers: int = 1) -> None:
        self.path = path or BUNDLED
        content = _read(self.path)
        try:
            self._sessions = [open_session(content) for _ in range(workers)]
            self.info = read_info(self._sessions[0].get_modelmeta().custom_metadata_map)
            self._features, self._context = (
                _columns(self.info.features, VECTOR),
                _columns(self.info.context, CONTEXT),
            )
            self._threads = ThreadPoolExecutor(max(workers - 1, 1), "inference")
            self._try_out()
        except Exception as error:  # ONNX Runtime's errors have no closer base class.
            raise InputError(f"cannot use the model {self.path}: {error}") from error
        self.id = f"{self.info.name}-{zlib.crc32(content):08x}"

    def score(self, vector: Matrix, context: Matrix) -> Matrix:
        """The probability of each of the model's own classes, given all the columns that fedids builds."""
        probabilities = np.empty((len(vector), len(self.info.classes)), np.float32)
        inputs = {FEATURES_INPUT: vector[:, self._features]}
        if self.info.context:
            inputs[CONTEXT_INPUT] = context[:, self._context]
        firsts = range(0, len(vector), _ROWS_A_CALL)
        workers = min(len(self._sessions), len(firsts)) or 1

        def work(worker: int) -> None:
            for first in firsts[worker::workers]:
                rows = slice(first, first + _ROWS_A_CALL)
                feed = {name: np.ascontiguousarray(values[rows]) for name, values in inputs.items()}
                (probabilities[rows],) = self._sessions[worker].run([OUTPUT], feed)

        others = [self._threads.submit(work, worker) for worker in range(1, workers)]
        work(0)
        for other in others:
            other.result()
        return probabilities

    def _try_out(self) -> None:
        answer = self.score(np.eye(2, len(VECTOR), dtype="f4"), np.eye(2, len(CONTEXT), dtype="f4"))
        if not (np.allclose(answer.sum(1), 1, atol=1e-3) and (answer >= 0).all()):
            raise ValueError("its output is not a probability for each class")


def _columns(wanted: Sequence[str], built: Sequence[str]) -> slice | list[int]:
    """Where a model's columns are. Leading ones need no copy."""
    places = [built.index(name) for name in wanted]
    return slice(len(places)) if places == list(range(len(places))) else places


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"cannot use the model {path}: it is over the limit of {MAX_BYTES >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from error


def open_session(content: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # With one thread a session computes in its caller, so nothing is left spinning between batches.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
