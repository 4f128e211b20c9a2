import re
import subprocess

import numpy as np
import pytest

from fedids.sidecar.model.classes import CLASS_INDEX
from fedids.training.learning.scores import score
from fedids.training.report.experiment import Attack
from fedids.training.report.report import Breakdown, Detection, Report, render
from support.programs import need
from support.rounds import coordinator, federate, sites


def classes(names):
    return np.array([CLASS_INDEX[name] for name in names.split()])


def test_scores_of_a_worked_example():
    labels = classes("normal normal normal normal neptune smurf satan satan")
    verdicts = classes("normal normal normal smurf smurf smurf smurf normal")
    scores = score(labels, verdicts)
    assert (scores.binary_accuracy, scores.false_alarm_rate, scores.accuracy) == (6 / 8, 1 / 4, 4 / 8)
    assert scores.family_macro_f1 == pytest.approx((6 / 8 + 4 / 6 + 0) / 3)
    breakdown = Breakdown.of(labels, verdicts, np.arange(8) == 7)
    assert (breakdown.families["dos"].precision, breakdown.families["dos"].recall) == (0.5, 1)
    assert (breakdown.families["probe"].rows, breakdown.classes["satan"].rows) == (2, 1)
    assert Detection.of(10, {"a", "b"}, {"b", "c", "d"}) == Detection(0.7, 2 / 8, 1 / 2)


def test_a_coordinator_without_rounds_has_a_page():
    assert "No round has finished yet" in render(Report.of(coordinator().state), refresh_seconds=5)


@pytest.mark.live
def test_a_browser_shows_the_charts_and_a_sites_name_stays_text(tmp_path):
    name = "<img src=x>"
    members = dict(zip([name, "b", "c"], sites(3).values(), strict=True))
    state = federate(members, {"attack": Attack("sign-flip", (name,))}, rounds=8)
    Report.of(state).write(tmp_path)
    browser = [need("chromium"), "--headless", "--no-sandbox", "--disable-background-networking"]
    browser += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    page = subprocess.run(
        [*browser, "--dump-dom", (tmp_path / "report.html").as_uri()], capture_output=True, timeout=120
    ).stdout.decode()
    assert "<img" not in page
    assert "<b>&lt;img src=x&gt;</b> was removed" in page
    assert [len(points.split()) for points in re.findall('points="(.*?)"', page)] == [len(state.rounds)] * 3
    assert page.count("<rect") == sum(len(r.sites) for r in state.rounds)
