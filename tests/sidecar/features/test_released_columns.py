"""A released column never changes its meaning: stored models and datasets know it only by its name."""

import csv
from functools import cache
from pathlib import Path

import pytest

from fedids.sidecar.eve.flows import join
from fedids.sidecar.eve.logs import read_flows
from fedids.sidecar.features.context import CONTEXT
from fedids.sidecar.features.extractor import Extractor

RELEASED = Path(__file__).parents[2] / "released" / "columns"
LOGS = {"context.csv": "eve.json.gz", "logins.csv": "logins.eve.json.gz"}
PINNED = [
    (log, row) for name, log in LOGS.items() for row in csv.reader((RELEASED / name).read_text().splitlines())
]
EXPECTED = {name: list(map(float, values)) for _, (name, *values) in PINNED}
LOG_OF = {row[0]: log for log, row in PINNED}


@cache
def context_of(log):
    return Extractor().extract(join(list(read_flows([RELEASED / log])))).context


def test_every_column_is_pinned_to_values_that_vary():
    assert sorted(CONTEXT) == sorted(EXPECTED)
    assert [name for name, values in EXPECTED.items() if len(set(values)) == 1] == ["present"]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_column_has_its_released_values(name):
    context = context_of(LOG_OF[name])
    # A spread is the root of a small difference of float32 sums, which processors round differently.
    tolerance = 5e-3 if "spread" in name or "wobble" in name else 1e-3
    assert context[:, CONTEXT.index(name)].tolist() == pytest.approx(EXPECTED[name], abs=tolerance)
