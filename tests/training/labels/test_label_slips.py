"""After one typing slip, labels and signature rules are the same, or refused with the line's number."""

import operator
from random import Random

import pytest

from fedids.training.bundle.captures import read_list
from fedids.training.labels.labels_file import read_labels
from fedids.training.labels.signatures import read_map
from support import slips

LABELS = {
    "source": ("10.7.7.7", "10.0.8.0/24"),
    "destination": ("10.1.0.0/16", "fd00::80"),
    "port": ("22", "8443"),
    "from": ("2026-03-02 Europe/Berlin", "2026-03-02T08:00Z"),
    "until": ("14 March 2026, 9:30 UTC", "2026-03-14T09:00Z"),
    "incident": ("0e9e60890c8f", "f12b398581fb"),
}


def is_within(label, meant):
    added = {
        name: getattr(label, name) for name in ("source", "destination", "port") if not getattr(meant, name)
    }
    same = meant._replace(line=label.line, incident=label.incident, **added)
    return label == same and bool(label.incident) >= bool(meant.incident)


@pytest.mark.parametrize("seed", range(4))
def test_no_slip_widens_or_drops_a_label(tmp_path, seed):
    random, rows = Random(seed), []
    for place, kind in enumerate(("clean", "port-scan")):
        filled = [random.choice(("source", "destination")), *random.sample(list(LABELS), 2)]
        rows.append(
            {"label": kind} | {name: LABELS[name][place] if name in filled else "" for name in LABELS}
        )
    text, separator = slips.table(random, rows)
    slipped = slips.all_slips(text, separator)
    assert slips.harmful(tmp_path / "labels.csv", read_labels, text, slipped, is_within) == []


@pytest.mark.parametrize("seed", range(3))
def test_no_slip_of_quotes_or_headings_changes_a_signature_rule(tmp_path, seed):
    rows = [
        {"label": "ignore", "signature": "ET POLICY *", "category": ""},
        {"label": "port-scan", "signature": "*", "category": "Attempted Information Leak"},
        {"label": "syn-flood", "signature": "1000-1020", "category": "Misc*"},
    ]
    text, _ = slips.table(Random(seed), rows)
    slipped = [*slips.quote_slips(text), *slips.heading_slips(text)]
    assert slips.harmful(tmp_path / "map.csv", read_map, text, slipped, operator.eq) == []


def test_no_slip_of_quotes_or_headings_changes_the_list_of_captures(tmp_path):
    rows = [
        {
            "name": "scan",
            "class": "portsweep",
            "attackers": "10.0.0.66",
            "victims": "10.0.0.1",
            "repository": "a/b",
        },
        {"name": "office", "class": "normal", "attackers": "", "victims": "", "repository": "c/d"},
    ]
    text, _ = slips.table(Random(0), rows)
    slipped = [*slips.quote_slips(text), *slips.heading_slips(text)]
    assert slips.harmful(tmp_path / "list.csv", read_list, text, slipped, operator.eq) == []
