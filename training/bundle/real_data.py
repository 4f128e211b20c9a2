"""The rows that captures, recordings and real networks bring to the training of the bundled model."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np

from fedids.sidecar.eve.flows import Flows
from fedids.sidecar.eve.home import Home
from fedids.sidecar.features.schema import Matrix
from fedids.sidecar.model.classes import NORMAL
from fedids.training.bundle import captures, networks
from fedids.training.bundle.captures import Capture
from fedids.training.bundle.login_rows import with_habits, without_doubtful
from fedids.training.bundle.training_data import mistakes
from fedids.training.bundle.variations import varied
from fedids.training.data.rows import Rows
from fedids.training.synthetic.random_generator import RandomGenerator
from fedids.training.synthetic.samples import all_examples, in_either_order, samples, with_innocent_starts
from fedids.training.synthetic.sensor import Sensor, live_batches

Predict = Callable[[Rows], Matrix]
Kind = Literal["captures", "networks", "recordings"]

_FOLDS = 5
_ROWS_A_CAPTURE, _ROWS_A_VARIATION, _ROWS_A_SOURCE = 150, 24, 40
_VARIATIONS = 8
_MOST_VARIED = 20_000  # Flows. A larger capture is long enough as it is.
_ROWS_A_NETWORK = 25  # Times the square root of its flows.


class Source(NamedTuple):
    kind: Kind
    folder: Path
    capture: Capture

    def flows(self) -> Flows:
        read = networks.labelled_flows if self.kind == "networks" else captures.labelled_flows
        return read(self.folder, self.capture)

    def rows(self, flows: Flows, predict: Predict, seed: int) -> Rows:
        generator = RandomGenerator(seed, *self.capture.name.encode())
        if self.kind == "networks":
            return _network_rows(flows, networks.home_of(self.capture), predict, generator)
        return _capture_rows(flows, predict, generator)


def listed(kind: Kind, folder: Path, path: Path) -> list[Source]:
    sources = [Source(kind, folder, capture) for capture in captures.read_list(path)]
    for source in sources:
        captures.find_file(folder, source.capture)
    return sources


def folds(sources: list[Source]) -> list[list[str]]:
    """Repositories and programs in five groups, with each kind of source spread over them, largest first."""
    dealt: dict[str, None] = {}
    for kind in get_args(Kind):
        sizes = Counter(source.capture.repository for source in sources if source.kind == kind)
        dealt |= dict.fromkeys(sorted(sizes, key=lambda repository: (-sizes[repository], repository)))
    return [list(dealt)[fold::_FOLDS] for fold in range(min(_FOLDS, len(dealt)))]


def _capture_rows(flows: Flows, predict: Predict, generator: RandomGenerator) -> Rows:
    """About as many from each capture or recording: as `scan` and the service would see it, and varied."""
    parts = []
    for batches in [flows], live_batches(flows, generator, len(flows) // 50):
        examples = with_innocent_starts(all_examples(batches))
        parts += [samples(examples, _ROWS_A_CAPTURE, generator), mistakes([examples], predict, generator)]
    rows = Rows.join(parts)
    parts = [rows[np.resize(generator.rng.permutation(len(rows)), _ROWS_A_CAPTURE if len(rows) else 0)]]
    for _ in range(_VARIATIONS if 0 < len(flows) <= _MOST_VARIED else 0):
        examples = with_innocent_starts(all_examples(in_either_order(varied(flows, generator), generator)))
        parts += [samples(examples, _ROWS_A_VARIATION, generator), mistakes([examples], predict, generator)]
    return with_habits(without_doubtful(Rows.join(parts)), generator)


def _network_rows(flows: Flows, home: Home, predict: Predict, generator: RandomGenerator) -> Rows:
    """A sample of each source's flows, and the ordinary ones that `predict` takes for attacks."""
    most, parts = int(_ROWS_A_NETWORK * len(flows) ** 0.5), []
    per_source = max(_ROWS_A_SOURCE, most // 8)
    for seen in flows, _without_replies(flows):
        examples = all_examples([seen], home)
        rows = samples(examples, per_source if len(flows) < _MOST_VARIED else _ROWS_A_SOURCE, generator)
        for ordinary in rows.labels == NORMAL, rows.labels != NORMAL:
            parts.append(rows[generator.rng.permutation(np.flatnonzero(ordinary))[:most]])
        mistaken = mistakes([examples], predict, generator, per_source // 4)
        parts.append(mistaken[generator.rng.permutation(len(mistaken))[:most]])
        most //= 3
    return Rows.join(parts)


def _without_replies(flows: Flows) -> Flows:
    return Sensor(view="clients only").seen(flows.copy())
