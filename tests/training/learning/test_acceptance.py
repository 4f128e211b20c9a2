import re

import msgspec
import numpy as np
import pytest
import torch

from fedids.sidecar.detect.allowlist import AllowList
from fedids.sidecar.features.schema import VECTOR
from fedids.sidecar.model.classes import CLASS_INDEX
from fedids.sidecar.model.metadata import Thresholds
from fedids.sidecar.model.session import BUNDLED, Model
from fedids.training.labels.build import build_dataset
from fedids.training.labels.label import Label
from fedids.training.labels.labeller import Labeller
from fedids.training.labels.signatures import Alerts
from fedids.training.learning import acceptance
from fedids.training.learning.network import layers
from fedids.training.learning.onnx_file import export, read_model
from support import records

GOPHER = "10.0.7.7"


@pytest.fixture(autouse=True)
def fewer_scenes(monkeypatch):
    monkeypatch.setattr(acceptance, "REFERENCE_SCENES", 25)


@pytest.fixture
def changed(tmp_path):
    """Makes the bundled model with more bias for some classes, or with a verdict on all gopher flows."""

    def make(bias=None, gopher=None, noise=0.0, thresholds=None):
        architecture, weights, info = msgspec.structs.astuple(read_model(BUNDLED.read_bytes()))
        weights = weights * (1 + noise * np.random.default_rng(0).standard_normal(len(weights), np.float32))
        parts = [part[0].numpy() for part in layers(architecture, torch.from_numpy(weights)[None])]
        for name, more in (bias or {}).items():
            parts[-1][0, CLASS_INDEX[name]] += more
        if gopher:  # One more unit in each hidden layer carries the column to the class.
            parts = [
                np.pad(part, ((0, place % 2 == 0 and place > 0), (0, 1))) for place, part in enumerate(parts)
            ]
            parts[-2:] = [part[:, :-1] for part in parts[-2:]]
            parts[0][VECTOR.index("service=gopher"), -1] = 1
            for matrix in parts[2:-2:2]:
                matrix[-1, -1] = 1
            parts[-2][-1, CLASS_INDEX[gopher]] = 100
            architecture = msgspec.structs.replace(
                architecture, hidden=tuple(n + 1 for n in architecture.hidden)
            )
        path = tmp_path / "changed.onnx"
        weights = np.concatenate(parts, axis=None)
        path.write_bytes(export(architecture, weights, "changed", thresholds or info.thresholds))
        return Model(path)

    return make


def site(in_service, kind=None):
    """Ordinary traffic, and one host's gopher requests under this label."""
    gopher = [
        records.flow(index * 10, GOPHER, f"10.0.8.{index % 3}", 70, size=(400 + index, 500 * index + 400))
        for index in range(100)
    ]
    labels = [Label.parse({"label": kind, "source": GOPHER}, 2)] if kind else []
    flows = records.columns(records.browsing(count=1000, rate=1) + gopher)
    return build_dataset([flows], Labeller(labels, Alerts([]), AllowList(), in_service), None, "")


def reasons(candidate, in_service, kind=None):
    verdict = acceptance.judge(candidate, in_service, site(in_service, kind))
    assert verdict.accepted == (not verdict.reasons)
    return "\n".join(verdict.reasons)


def test_a_model_that_differs_only_by_noise_passes(changed):
    assert reasons(changed(noise=0.005), Model()) == ""


def test_a_model_that_learned_the_sites_label_passes_and_one_that_forgot_it_fails(changed):
    learned = changed(gopher="guess_passwd")
    assert reasons(learned, Model(), "password-guessing") == ""
    assert "misses 25 of 25 r2l flows of this site" in reasons(Model(), learned, "password-guessing")


def test_a_model_that_never_alerts_fails_even_against_its_like(changed):
    mute = changed(bias={"normal": 1000})
    assert "it finds 0 reference attacks" in reasons(mute, mute)


def test_a_threshold_that_silences_the_model_fails(changed):
    assert "reference probe attacks" in reasons(changed(thresholds=Thresholds(incident=1000)), Model())


def test_a_model_that_lost_one_kind_of_attack_fails(changed):
    assert "reference r2l attacks" in reasons(changed(bias={"guess_passwd": -1000}), Model())


def test_a_model_that_alerts_on_everything_fails(changed):
    noisy = changed(bias={"normal": -1000})
    assert "ordinary reference activities, against" in reasons(noisy, Model())
    assert "where the bundled model alerts on" in reasons(noisy, noisy)


def test_new_flags_on_the_sites_traffic_fail_and_only_the_advice_names_the_host(changed):
    noisy = changed(gopher="guess_passwd")
    assert "flows that this site labelled clean" in reasons(noisy, Model(), "clean")
    verdict = acceptance.judge(noisy, Model(), site(Model()))
    assert re.fullmatch(r"it flags \d+ of \d+ unlabelled flows of this site, [\w ]+", *verdict.reasons)
    assert f"--source {GOPHER}" in verdict.advice[0]
