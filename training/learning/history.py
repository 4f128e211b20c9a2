"""A run's folder: the coordinator's state, and a git repository with one commit for each round."""

import os
import subprocess
from pathlib import Path

import msgspec

from fedids.sidecar.base.errors import Failure, InputError
from fedids.sidecar.base.stored import Document, Format
from fedids.training.learning.onnx_file import export
from fedids.training.learning.state import STATE_FILE, Round, State

_MODEL, _ROUND = "model.onnx", "round.json"
_ROUND_FORMAT = Format(Round, "only fedids may commit to this repository")
# The repository is the program's own, so the user's identity, signing key and hooks stay out of it.
_CONFIG = (
    "user.name=fedids",
    "user.email=fedids@localhost",
    "commit.gpgsign=false",
    "core.hooksPath=/dev/null",
)


def model_of(state: State) -> bytes:
    """The state's model as an ONNX file."""
    settings = state.settings
    provenance = {"rounds": state.step, "sites": len(state.members), "recipe": settings.recipe}
    name = f"federated-{state.step}"
    return export(settings.architecture, state.weights, name, settings.thresholds, provenance)


class History:
    def __init__(self, folder: Path) -> None:
        self.state_file = folder / STATE_FILE
        self.repository = folder / "history"

    def record(self, state: State) -> None:
        """Keep a finished round. The state goes first, and `resume` makes up a commit that a crash lost."""
        self.repository.mkdir(parents=True, exist_ok=True)
        state.save(self.state_file)
        self._commit(state)

    def resume(self) -> State | None:
        """The state after the last finished round. Only the process that owns the run may call this."""
        if not self.state_file.exists():
            return None
        state = State.load(self.state_file)
        for lock in self.repository.glob(".git/**/*.lock"):
            lock.unlink()
        self._create()
        if state.rounds and state.rounds[-1].number not in self._commits():
            self._commit(state)
        return state

    def rounds(self) -> list[Round]:
        """Every round, oldest first."""
        self._require_repository()
        bodies = self._git("log", "--all", "--reverse", "--topo-order", "--format=%b").splitlines()
        try:
            documents = [msgspec.json.decode(body, type=Document) for body in bodies if body]
        except msgspec.DecodeError as error:
            raise InputError(f"{self.repository} has a commit that is not a round: {error}") from error
        # Rounds of the first release do not state their format.
        where = f"a round in {self.repository}"
        return [_ROUND_FORMAT.from_document({"format": 1} | document, where) for document in documents]

    def model(self, number: int) -> bytes:
        self._require_repository()
        commits = self._commits()
        if number not in commits:
            raise InputError(f"there is no round {number}; this run has {len(commits)} rounds")
        return self._git("cat-file", "--filters", f"{commits[number]}:{_MODEL}")

    def _require_repository(self) -> None:
        if not (self.repository / ".git").is_dir():
            raise InputError(f"{self.repository.parent} has no history; give the folder of a training run")

    def _commits(self) -> dict[int, str]:
        lines = self._git("log", "--all", "--grep=^Round [0-9]", "--format=%H %s").decode().splitlines()
        return {int(line.split()[2]): line.split()[0] for line in lines}

    def _create(self) -> None:
        self.repository.mkdir(exist_ok=True)
        self._git("init", "--quiet", "--initial-branch=main")
        if self._git("config", "--default=", "filter.lfs.clean").strip():
            (self.repository / ".gitattributes").write_text(f"{_MODEL} filter=lfs diff=lfs merge=lfs -text\n")

    def _commit(self, state: State) -> None:
        if not (self.repository / ".git").is_dir():
            self._create()
        latest = state.rounds[-1]
        record = msgspec.json.encode(_ROUND_FORMAT.to_document(latest))
        (self.repository / _MODEL).write_bytes(model_of(state))
        (self.repository / _ROUND).write_bytes(msgspec.json.format(record))
        self._git("add", "--force", ".")
        self._git("commit", "--quiet", "--file=-", given=b"Round %d\n\n%b\n" % (latest.number, record))

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        options = [word for setting in _CONFIG for word in ("-c", setting)]
        # Variables such as GIT_DIR, as a hook has them, would send these commits to another repository.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or "CONFIG_" in k}
        try:
            done = subprocess.run(
                ["git", "-C", self.repository, *options, *arguments],
                input=given,
                capture_output=True,
                env=environment,
            )
        except FileNotFoundError as error:
            raise Failure("git is not installed, and the history of rounds needs it") from error
        if done.returncode:
            raise Failure(
                f"git {arguments[0]} in {self.repository}: {done.stderr.decode(errors='replace').strip()}"
            )
        return done.stdout
