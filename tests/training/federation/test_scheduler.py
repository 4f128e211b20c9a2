"""The coordinator's loop, with sites that do as each test says. No sockets are involved."""

import shutil

import numpy as np
import pytest

from fedids.sidecar.model.metadata import Thresholds
from fedids.sidecar.model.session import BUNDLED
from fedids.training.data import folders
from fedids.training.federation import connections, lineage, roster, wire
from fedids.training.federation.enrolment import start_model_path
from fedids.training.federation.progress import Progress, SiteProgress, SiteVerdict, ordering, read_progress
from fedids.training.federation.scheduler import Scheduler
from fedids.training.federation.summary import describe
from fedids.training.learning.local import Update
from fedids.training.learning.network import Architecture, initial_weights
from fedids.training.learning.onnx_file import export, read_model
from fedids.training.learning.state import Round, Settings, State, pack
from support.federation import PATIENCE
from support.sidecar import wait_for


def small_update(request):
    return pack(wire.Result(Update(request.weights / 1000, 100)))


class Sites:
    def __init__(self, folder):
        self.folder, self.scheduler = folder, None
        self.connected, self.reasons = {"a", "b", "c"}, []
        self.round_answers, self.conditions, self.requests, self.candidates = {}, {}, [], {}
        self.training, self.verdicts, self.still_testing = None, {}, set()

    def is_connected(self, site):
        return site in self.connected

    def ask(self, site, content, seconds):
        request = wire.read_request(content)
        if isinstance(request, wire.TrainRequest):
            self.requests.append((site, request))
            return self.round_answers.get(site, small_update)(request)
        if isinstance(request, wire.CandidateModel):
            self.candidates[site] = request
            self.verdicts[site] = SiteVerdict(request.round, not self.reasons, self.reasons, {})
        else:
            self.training = request.training
        candidate_id = self.candidates[site].id if site in self.candidates else 0
        verdict = None if site in self.still_testing else self.verdicts.get(site)
        return pack(wire.Status(self.conditions.get(site, "ready"), self.training, candidate_id, verdict))

    def start(self, patience=PATIENCE, every=None):
        self.stop()
        self.connections = connections.Connections(self, patience)
        self.scheduler = Scheduler(self.folder, self.connections, every)

    def stop(self):
        if self.scheduler:
            self.connections.follow(())

    def run_until(self, condition):
        def step():
            self.scheduler.step()
            return condition(read_progress(self.folder))

        wait_for(step, seconds=PATIENCE)
        return read_progress(self.folder)

    def order(self, rounds):
        with ordering(self.folder) as orders:
            orders.training, orders.rounds = orders.training + 1, rounds
        return orders.training

    def train(self, rounds):
        number = self.order(rounds)
        return self.run_until(lambda p: p.training == number and not p.active and p.verdicts())

    def taking_part(self):
        return ["".join(done.sites) for done in self.scheduler.state.rounds]


@pytest.fixture
def sites(tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "HELLO_SECONDS", 0.02)
    members = {name: roster.Member("key") for name in "abc"}
    members = roster.Roster(host="localhost", port=1, fingerprint="", seed=0, sites=members)
    folders.write(tmp_path / roster.FILE, members)
    start_model_path(tmp_path).write_bytes(BUNDLED.read_bytes())
    sites = Sites(tmp_path)
    yield sites
    sites.stop()


@pytest.mark.parametrize(
    ("answer", "counted"),
    [
        (lambda request: None, 0),
        (lambda request: b"\x80\x04cos\nsystem\n.", 0),
        (lambda request: pack(wire.Result(Update(request.weights[1:], 100))), 1),
        (lambda request: pack(wire.Result(Update(request.weights * np.nan, 100))), 1),
        (lambda request: pack(wire.Result(Update(request.weights * 0, -5))), 1),
    ],
    ids=["too slow", "a pickle", "too short", "not numbers", "negative rows"],
)
def test_a_site_that_fails_a_round_is_not_asked_again_in_that_training_run(sites, answer, counted):
    sites.round_answers["c"] = answer
    sites.start()
    progress = sites.train(3)
    assert sites.taking_part() == ["ab"] * 3
    assert [site for site, _ in sites.requests].count("c") == 1
    assert progress.sites["c"].refused_updates == counted
    assert np.isfinite(sites.scheduler.state.weights).all()
    del sites.round_answers["c"]
    sites.train(1)
    assert sites.taking_part()[-1] == "abc"


def test_one_site_of_three_does_not_train_alone(sites):
    sites.connected = {"a"}
    sites.start(patience=0)
    sites.order(1)
    progress = sites.run_until(lambda p: p.waiting.startswith("b, c"))
    assert "waiting for b, c (a round needs 2 sites)" in describe(roster.load(sites.folder), progress, True)
    sites.connected.add("b")
    sites.run_until(lambda p: not p.active)
    assert sites.taking_part() == ["ab"]


def test_a_training_run_waits_for_a_site_that_reads_its_logs(sites):
    sites.conditions["c"] = "reading its logs"
    sites.start()
    sites.order(1)
    assert sites.run_until(lambda p: p.waiting == "c").round == 0
    del sites.conditions["c"]
    sites.run_until(lambda p: not p.active)
    assert sites.taking_part() == ["abc"]


def test_a_site_that_was_away_gets_the_model_later_even_after_a_restart(sites):
    sites.connected.remove("c")
    sites.start(patience=0)
    sites.train(2)
    weights = sites.scheduler.state.weights
    sites.start()
    sites.connected.add("c")
    sites.run_until(lambda p: "c" in p.verdicts())
    np.testing.assert_array_equal(sites.candidates["c"].weights, weights)


def test_the_schedule_starts_a_training_run_when_it_is_due(sites):
    sites.start(every=3600)
    assert sites.run_until(lambda p: p.sites["a"].condition == "ready").training == 0
    sites.scheduler.tracker.progress.began -= 3600
    assert sites.run_until(lambda p: p.round).training == 1


def test_an_order_is_carried_out_once_whenever_the_coordinator_dies(sites):
    sites.conditions["c"] = "reading its logs"
    sites.start()
    sites.order(2)
    sites.run_until(lambda p: p.active)
    del sites.conditions["c"]
    sites.start()
    sites.run_until(lambda p: p.round == 1)
    stale = (sites.folder / "progress.json").read_bytes()
    sites.run_until(lambda p: not p.active)
    (sites.folder / "progress.json").write_bytes(stale)  # As if it had died just after saving round 2.
    sites.start()
    progress = sites.run_until(lambda p: len(p.verdicts()) == 3)
    assert (progress.training, progress.round, progress.active) == (1, 2, False)


def test_training_starts_from_the_model_in_service_and_not_from_a_refused_one(sites):
    sites.start()
    sites.train(1)
    accepted = sites.scheduler.state.weights
    sites.reasons = ["it is\nworse\x1b[2J"]
    progress = sites.train(1)
    status = describe(roster.load(sites.folder), progress, True)
    assert r"refused the model of round 2: it is worse\x1b[2J." in status
    sites.train(1)
    starts = [request.weights for site, request in sites.requests if site == "a"]
    assert not np.array_equal(starts[0], accepted)
    np.testing.assert_array_equal(starts[1:], [accepted, accepted])


@pytest.mark.parametrize(("steps", "base"), [([1, 2, 3, 4, 5], 2), ([1, 2, 3, 0, 1], 4)])
def test_after_a_refusal_a_quarantined_sites_influence_does_not_come_back(steps, base):
    state = State.start(Settings())
    state.rounds = [Round(number, step, {}, None) for number, step in enumerate(steps, 1)]
    refusal = SiteProgress(verdict=SiteVerdict(5, False, [], {}))
    progress = Progress(first_round=3, base_round=2, round=5, sites={"a": refusal})
    assert lineage.next_base(progress, state) == base


def test_a_training_run_that_outlasts_the_schedule_is_tested_before_the_next_begins(sites):
    sites.start(every=3600)
    sites.order(1)
    sites.conditions["c"] = "reading its logs"
    sites.run_until(lambda p: p.active)
    sites.scheduler.tracker.progress.began -= 3600
    sites.conditions, sites.still_testing = {}, {"c"}
    sites.run_until(lambda p: p.round)
    sites.scheduler.step()
    assert read_progress(sites.folder).training == 1
    sites.still_testing = set()
    assert sites.run_until(lambda p: p.training == 2).sites["c"].verdict.round == 1


def test_after_a_backup_is_restored_a_verdict_on_the_lost_model_does_not_count(sites, tmp_path_factory):
    backup = shutil.copytree(sites.folder, tmp_path_factory.mktemp("backup") / "coordinator")
    sites.start()
    sites.train(1)
    sites.run_until(lambda p: len(p.verdicts()) == 3)
    sites.folder, sites.reasons = backup, ["it is worse"]
    sites.round_answers = dict.fromkeys(
        "abc", lambda request: pack(wire.Result(Update(request.weights / 500, 9)))
    )
    sites.start()
    sites.train(1)
    progress = sites.run_until(lambda p: len(p.verdicts()) == 3)
    assert not any(one.accepted for one in progress.verdicts().values())
    np.testing.assert_allclose(sites.candidates["a"].weights, sites.scheduler.state.weights, atol=1e-6)


def test_a_model_from_before_a_new_column_and_class_is_sent_as_it_was(tmp_path):
    today = Architecture()
    older = Architecture(context=today.context[1:], classes=today.classes[:-1])
    weights = initial_weights(older, 1)
    start_model_path(tmp_path).write_bytes(export(older, weights, "older"))
    assert lineage.model_after(tmp_path, 0).architecture == today
    candidate = lineage.candidate_after(tmp_path, 0)
    assert candidate.architecture == older
    np.testing.assert_array_equal(candidate.weights, weights)


def test_the_history_keeps_the_thresholds_of_the_first_model(sites):
    first, thresholds = read_model(BUNDLED.read_bytes()), Thresholds(flow=0.7)
    start_model_path(sites.folder).write_bytes(export(first.architecture, first.weights, "own", thresholds))
    sites.start()
    sites.train(1)
    assert lineage.model_after(sites.folder, 1).info.thresholds == thresholds
