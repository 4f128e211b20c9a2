import numpy as np

from fedids.sidecar.eve import addresses
from fedids.sidecar.features.context import CONTEXT
from fedids.sidecar.model.classes import CLASS_INDEX, NORMAL
from fedids.training.bundle import captures, networks
from fedids.training.bundle.captures import UNLABELLED, Capture
from fedids.training.bundle.login_rows import with_habits
from fedids.training.bundle.real_data import Source, folds
from fedids.training.bundle.variations import varied
from fedids.training.data.rows import Rows
from fedids.training.synthetic.random_generator import RandomGenerator
from fedids.training.synthetic.samples import all_examples
from support import records

GUESS, SWEEP = CLASS_INDEX["guess_passwd"], CLASS_INDEX["ipsweep"]


def test_a_network_is_labelled_only_where_its_log_leaves_no_doubt(tmp_path):
    log = [
        *(records.flow(n, "192.0.2.5") for n in range(20)),
        records.flow(0, "198.51.100.1"),
        *records.guessing(src="198.51.100.2"),
        *records.scan(src="198.51.100.3", ports=30),
        *records.sweep(src="10.0.0.66", hosts=20),
        records.flow(0, "10.0.0.66"),
    ]
    (tmp_path / "site.eve.json").write_bytes(records.lines(log))
    site = Capture("site", SWEEP, ("10.0.0.66",), (), "a/site", (445,), ("192.0.2.0/24",))
    flows = networks.labelled_flows(tmp_path, site)
    assert {(addresses.text(flow["src"]), flow["label"]) for flow in flows} == {
        ("192.0.2.5", NORMAL),
        ("198.51.100.1", NORMAL),
        ("198.51.100.2", GUESS),
        ("198.51.100.3", UNLABELLED),
        ("10.0.0.66", SWEEP),
        ("10.0.0.66", UNLABELLED),
    }


def test_a_variation_never_calls_an_attack_ordinary_or_slows_a_flood():
    guesses, flood = records.columns(records.guessing()), records.columns(records.syn_flood(count=300))
    guesses["label"], flood["label"] = GUESS, CLASS_INDEX["neptune"]
    variations = [varied(guesses, RandomGenerator(seed)) for seed in range(20)]
    assert {label for flows in variations for label in flows["label"]} == {GUESS}
    assert len({(len(flows), np.ptp(flows["start"])) for flows in variations}) > 10
    for seed in range(20):
        assert np.ptp(varied(flood, RandomGenerator(seed))["start"]) == np.ptp(flood["start"])


def test_a_habit_excuses_a_shape_and_never_refusals():
    def excused(refusals):
        flows = records.columns(records.guessing(tries=400))
        flows["label"], flows["refusals"] = GUESS, refusals
        rows = with_habits(Rows.join([all_examples([flows]).rows]), RandomGenerator(0))
        has_habit = rows.context[:, CONTEXT.index("habit_share")] > 0.4
        return set(rows.labels[has_habit]), set(rows.labels[~has_habit])

    assert excused(refusals=0) == ({NORMAL}, {GUESS})
    assert excused(refusals=1) == ({GUESS}, {GUESS})


def test_the_folds_of_the_bundled_lists_hold_each_repository_once():
    lists = {"captures": captures.BUNDLED_LIST, "networks": captures.BUNDLED_NETWORKS}
    sources = [Source(kind, None, row) for kind, path in lists.items() for row in captures.read_list(path)]
    dealt = [repository for fold in folds(sources) for repository in fold]
    assert sorted(dealt) == sorted({source.capture.repository for source in sources})
