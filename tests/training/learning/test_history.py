import subprocess

import numpy as np
import pytest

from fedids.sidecar.base.errors import InputError
from fedids.training.learning.history import History
from fedids.training.learning.onnx_file import read_model
from support.programs import need
from support.rounds import coordinator, rounds, sites


def git(folder, *arguments):
    return subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True).stdout


@pytest.fixture(autouse=True)
def own_git_settings(tmp_path, monkeypatch):
    (tmp_path / "gitconfig").write_text("[commit]\ngpgsign = true\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.mark.parametrize("lfs", [False, True])
def test_each_round_is_a_commit_that_gives_its_model_back(tmp_path, lfs):
    if lfs:
        need("git-lfs")
        git(tmp_path, "lfs", "install", "--skip-repo")
    history, running, weights = History(tmp_path / "run"), coordinator(rounds=3), []
    for _ in rounds(running, sites(3)):
        history.record(running.state)
        weights.append(running.state.weights)
    assert history.rounds() == running.state.rounds
    assert np.array_equal(read_model(history.model(2)).weights, weights[1])
    assert git(history.repository, "show", "HEAD:model.onnx").startswith(b"version https://git-lfs") == lfs
    with pytest.raises(InputError, match="no round 4"):
        history.model(4)


@pytest.mark.parametrize("committed", [0, 1])
def test_a_commit_lost_in_a_crash_is_made_up_once(tmp_path, committed):
    history, running = History(tmp_path), coordinator(rounds=committed + 1)
    for finished in rounds(running, sites(3)):
        if finished.number <= committed:
            history.record(running.state)
            (history.repository / ".git/index.lock").touch()
    running.state.save(history.state_file)
    assert history.resume().step == history.resume().step == committed + 1
    assert history.rounds() == running.state.rounds


def test_the_users_own_repository_is_left_alone(tmp_path, monkeypatch):
    git(tmp_path, "init")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / ".git"))
    running = coordinator(rounds=1)
    list(rounds(running, sites(3)))
    History(tmp_path / "run").record(running.state)
    assert not git(tmp_path, "log", "--all")


def test_a_round_states_its_format_and_one_from_a_later_release_is_refused(tmp_path):
    history, running = History(tmp_path), coordinator(rounds=1)
    list(rounds(running, sites(3)))
    history.record(running.state)
    message = git(history.repository, "log", "--format=%B").decode()
    assert '{"format":1,' in message
    identity = "-c", "user.name=fedids", "-c", "user.email=fedids@localhost"
    later = message.replace('"format":1', '"format":2')
    git(history.repository, *identity, "commit", "--amend", "--no-gpg-sign", "--message", later)
    with pytest.raises(InputError, match="format 2 is newer"):
        history.rounds()
