"""A site's answers, and what it does with a finished model."""

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedids.sidecar.model import store
from fedids.sidecar.model.classes import NORMAL
from fedids.sidecar.model.session import BUNDLED, Model
from fedids.training.data import folders
from fedids.training.federation import wire
from fedids.training.federation.compatibility import compatibility_hash
from fedids.training.federation.enrolment import SITE_FILE, Identity
from fedids.training.federation.participant import Participant
from fedids.training.federation.progress import SiteVerdict
from fedids.training.learning.local import Update
from fedids.training.learning.onnx_file import read_model
from fedids.training.learning.state import pack
from support import records
from support.programs import run

START = read_model(BUNDLED.read_bytes())
REQUEST = wire.TrainRequest(START.architecture, START.weights, 0, 0, 0)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "eve.json").write_bytes(records.lines(records.browsing()))
    options = "--dir", tmp_path / "site", "--state-dir", tmp_path / "state"
    assert run("fedids-train", "dataset", tmp_path / "eve.json", *options).returncode == 0
    return tmp_path / "site"


def ask(site, request):
    return wire.read_answer(site.answer(pack(request)))


def judge(site, weights):
    ask(site, wire.CandidateModel(START.architecture, weights, 9))
    site.work()
    return ask(site, wire.Hello(compatibility_hash(), None)).verdict


def test_a_model_that_never_alerts_or_is_not_numbers_is_refused(folder):
    silent = START.weights.copy()
    silent[-len(START.architecture.classes) + NORMAL] += 1000
    for weights in (silent, START.weights * np.nan):
        (folder / "standing.json").unlink(missing_ok=True)
        verdict = judge(Participant(folder, "lab", install=True), weights)
        assert not verdict.accepted and verdict.reasons
    assert not store.installed(folder.parent / "state") and not (folder / "accepted.onnx").exists()


def test_a_model_that_was_rolled_back_is_not_installed_again(folder):
    state_dir = folder.parent / "state"
    assert judge(Participant(folder, "lab", install=True), START.weights).accepted
    assert store.roll_back(state_dir).id == Model(folder / "accepted.onnx").id
    assert judge(Participant(folder, "lab", install=True), START.weights).accepted
    assert not store.installed(state_dir)


def test_another_model_under_a_round_number_that_was_judged_is_tested_too(folder):
    assert judge(Participant(folder, "lab", install=True), START.weights).accepted
    site = Participant(folder, "lab", install=True)
    assert ask(site, wire.CandidateModel(START.architecture, START.weights * np.nan, 9)).verdict is None
    assert not judge(site, START.weights * np.nan).accepted


def test_status_says_why_the_site_sits_out_until_that_is_fixed(folder):
    folders.write(folder / SITE_FILE, Identity(name="lab", federation=""))
    site = Participant(folder, "lab", install=True)
    for training, kind in enumerate(("no-such-kind", "clean"), 1):
        (folder / "labels.csv").write_text(f"label,source\n{kind},10.0.0.1\n")
        ask(site, wire.Hello(compatibility_hash(), training))
        site.work()
        status = run("fedids-train", "status", "--dir", folder).stdout
        assert status.startswith("Site lab.") and ("labels.csv" in status) == (kind != "clean")


def test_without_installing_it_says_how_to(folder, messages):
    assert judge(Participant(folder, "lab", install=False), START.weights).accepted
    assert f"fedids model install {folder / 'accepted.onnx'}" in messages()
    assert not store.installed(folder.parent / "state")


def test_it_trains_only_when_it_has_read_its_logs_for_this_version(folder):
    site = Participant(folder, "lab", install=True)
    assert ask(site, wire.Hello("0.0.1", 1)).condition == "on another version"
    site.work()
    assert ask(site, REQUEST).condition == "on another version"
    ask(site, wire.Hello(compatibility_hash(), 1))
    assert ask(site, REQUEST).condition == "reading its logs"
    site.work()
    assert ask(site, REQUEST).update.delta.shape == START.weights.shape
    assert isinstance(ask(site, msgspec.structs.replace(REQUEST, weights=START.weights[1:])), wire.Status)

    (folder / "labels.csv").write_text("label,source\nno-such-kind,10.0.0.1\n")
    ask(site, wire.Hello(compatibility_hash(), 2))
    site.work()
    assert ask(site, REQUEST) == wire.Status("without data", 2)


@given(st.data())
def test_damaged_messages_are_none_or_well_formed(data):
    verdict = SiteVerdict(1, False, ["worse"], {"recall": 0.5})
    messages = [
        wire.Hello("1", 1),
        wire.Status("idle", 1, 1, verdict),
        wire.Result(Update(np.ones(3), 1)),
    ]
    content = bytearray(pack(data.draw(st.sampled_from(messages))))
    for place in data.draw(st.lists(st.integers(0, len(content) - 1), max_size=3)):
        content[place] = data.draw(st.integers(0, 255))
    assert isinstance(wire.read_request(bytes(content)), wire.Request | None)
    assert isinstance(wire.read_answer(bytes(content)), wire.Answer | None)


def test_a_verdict_beyond_its_limits_is_not_read():
    for reasons, scores in ((["x" * 301], {}), (["x"] * 21, {}), ([], {"recall": float("nan")})):
        assert (
            wire.read_answer(pack(wire.Status("idle", 1, 1, SiteVerdict(1, False, reasons, scores)))) is None
        )
    assert wire.read_answer(b"\x81\xa1x" * 100_000) is None
