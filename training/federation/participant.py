"""A site's part in a federation. All that it ever sends is what `answer` returns."""

import logging
import time
from contextlib import suppress
from pathlib import Path

from fedids.sidecar.base.errors import Failure
from fedids.training.data import folders
from fedids.training.federation import rollout, wire
from fedids.training.federation.compatibility import compatibility_hash
from fedids.training.federation.progress import Condition
from fedids.training.federation.site_status import STATUS_FILE, read_site_status
from fedids.training.labels.counts import counts_table
from fedids.training.labels.dataset import Dataset
from fedids.training.labels.site_data import refresh
from fedids.training.labels.sources import model_in_service, remembered
from fedids.training.learning.fine_tuning import fine_tuning
from fedids.training.learning.local_sites import LocalSites
from fedids.training.learning.state import pack

log = logging.getLogger(__name__)

_RETRY_SECONDS = 60


class Participant:
    """`answer` is quick, and runs in the connection's threads. What takes long is left for `work`."""

    def __init__(self, folder: Path, name: str, install: bool) -> None:
        self._folder, self._name, self._install = folder, name, install
        self._status = read_site_status(folder)
        self._training: int | None = None  # The training run that is under way,
        self._read_for: int | None = None  # and the one for which the logs have been read.
        self._dataset: Dataset | None = None
        self._prepared: LocalSites | None = None
        self._candidate: wire.CandidateModel | None = None
        self._retry_at = 0.0
        self.coordinator_hash = compatibility_hash()

    def answer(self, content: bytes) -> bytes:
        request = wire.read_request(content)
        if isinstance(request, wire.Hello):
            self.coordinator_hash = request.compatibility
            self._training = request.training if request.compatibility == compatibility_hash() else None
        elif isinstance(request, wire.CandidateModel) and request.id != self._candidate_id():
            self._candidate = request
        elif isinstance(request, wire.TrainRequest) and self._condition() == "ready" and self._dataset:
            return pack(self._train_once(request, self._dataset))
        condition = self._condition() if request else "on another version"
        verdict = None if self._candidate else self._status.verdict
        return pack(wire.Status(condition, self._training, self._candidate_id(), verdict))

    def work(self) -> None:
        training, candidate = self._training, self._candidate
        lacks_data = not self._dataset and time.monotonic() >= self._retry_at
        try:
            if (training and training != self._read_for) or ((training or candidate) and lacks_data):
                self._read_logs(training)
            if candidate and self._dataset:
                self._test_candidate(candidate, self._dataset)
        except (Failure, OSError) as error:
            log.error(f"This site cannot take part: {error}")
            self._dataset, self._retry_at = None, time.monotonic() + _RETRY_SECONDS
            self.note_problem(str(error))
        self._read_for = training

    def note_contact(self, contact: str) -> None:
        self._status.contact = contact
        self._save()

    def note_problem(self, problem: str) -> None:
        self._status.problem = problem
        with suppress(OSError):  # The problem may be a full disk.
            self._save()

    def _save(self) -> None:
        folders.write(self._folder / STATUS_FILE, self._status)

    def _candidate_id(self) -> int:
        return candidate.id if (candidate := self._candidate) else self._status.candidate_id

    def _condition(self) -> Condition:
        if self.coordinator_hash != compatibility_hash():
            return "on another version"
        if self._training and self._training != self._read_for:
            return "reading its logs"
        if self._retry_at and not self._dataset:
            return "without data"
        return "ready" if self._training else "idle"

    def _read_logs(self, training: int | None) -> None:
        log.info(
            f"Reading this site's logs and labels for {f'training {training}' if training else 'a test'}."
        )
        dataset = refresh(self._folder, model_in_service(self._folder, remembered(self._folder)))
        for line in counts_table(dataset):
            log.info(line)
        self._dataset, self._prepared = dataset, None
        self.note_problem("")

    def _test_candidate(self, candidate: wire.CandidateModel, dataset: Dataset) -> None:
        outcome = rollout.judge_and_install(self._folder, candidate, dataset, self._install)
        self._status.verdict, self._status.notes = outcome.verdict, outcome.notes
        self._status.candidate_id = candidate.id
        if self._candidate is candidate:
            self._candidate = None
        self._save()

    def _train_once(self, request: wire.TrainRequest, dataset: Dataset) -> wire.Result:
        name, settings = self._name, fine_tuning(request.architecture, request.seed)
        if not (site := self._prepared) or site.settings != settings:
            site = LocalSites.prepare(settings, {name: dataset.train}, {name: dataset.sample_weights})
            self._prepared = site
        return wire.Result(site.train([name], request.weights, request.step, request.elapsed)[name])
