"""A released column never changes its meaning: stored models and datasets know it only by its name."""

import csv
from pathlib import Path

import pytest

from fedids.sidecar.eve.flows import join
from fedids.sidecar.eve.logs import read_flows
from fedids.sidecar.features.context import CONTEXT
from fedids.sidecar.features.extractor import Extractor

RELEASED = Path(__file__).parents[2] / "released" / "columns"
EXPECTED = {
    name: list(map(float, values))
    for name, *values in csv.reader((RELEASED / "context.csv").read_text().splitlines())
}


@pytest.fixture(scope="module")
def context():
    return Extractor().extract(join(list(read_flows([RELEASED / "eve.json.gz"])))).context


def test_every_column_is_pinned_to_values_that_vary():
    assert sorted(CONTEXT) == sorted(EXPECTED)
    assert [name for name, values in EXPECTED.items() if len(set(values)) == 1] == ["present"]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_column_has_its_released_values(context, name):
    # A spread is the root of a small difference of float32 sums, which processors round differently.
    tolerance = 5e-3 if "spread" in name or "wobble" in name else 1e-3
    assert context[:, CONTEXT.index(name)].tolist() == pytest.approx(EXPECTED[name], abs=tolerance)
