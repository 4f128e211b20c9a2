"""A site's part in a federation. All that it ever sends is what `answer` returns."""

import time
from contextlib import suppress
from pathlib import Path

from fedids.sidecar.errors import Failure
from fedids.sidecar.terminal import say
from fedids.training.federation import folders, rollout, wire
from fedids.training.federation.edition import edition
from fedids.training.federation.progress import Condition
from fedids.training.federation.standing import STANDING_FILE, read_standing
from fedids.training.labelling.counts import counts_table
from fedids.training.labelling.dataset import Dataset
from fedids.training.labelling.site_data import refresh
from fedids.training.labelling.sources import model_in_service, remembered
from fedids.training.learning.continuing import continuing
from fedids.training.learning.local import Plan, Site, train
from fedids.training.learning.state import pack
from fedids.training.learning.trusted import trusted_for

_RETRY_SECONDS = 60


class Participant:
    """`answer` is quick, and runs in the connection's threads. What takes long is left for `work`."""

    def __init__(self, folder: Path, name: str, install: bool) -> None:
        self._folder, self._name, self._install = folder, name, install
        self._standing = read_standing(folder)
        self._training: int | None = None  # The one that is under way,
        self._read_for: int | None = None  # and the one for which the logs have been read.
        self._dataset: Dataset | None = None
        self._prepared: tuple[object, Site, Site] | None = None
        self._offer: wire.Offer | None = None
        self._retry_at = 0.0
        self.coordinator_edition = edition()

    def answer(self, content: bytes) -> bytes:
        request = wire.read_request(content)
        if isinstance(request, wire.Hello):
            self.coordinator_edition = request.edition
            self._training = request.training if request.edition == edition() else None
        elif isinstance(request, wire.Offer) and request.mark != self._offered():
            self._offer = request
        elif isinstance(request, wire.Turn) and self._condition() == "ready" and self._dataset:
            return pack(self._take_turn(request, self._dataset))
        condition = self._condition() if request else "on another version"
        judgement = None if self._offer else self._standing.judgement
        return pack(wire.Presence(condition, self._training, self._offered(), judgement))

    def work(self) -> None:
        training, offer = self._training, self._offer
        lacks_data = not self._dataset and time.monotonic() >= self._retry_at
        try:
            if (training and training != self._read_for) or ((training or offer) and lacks_data):
                self._read_logs(training)
            if offer and self._dataset:
                self._consider(offer, self._dataset)
        except (Failure, OSError) as error:
            say(f"This site cannot take part: {error}")
            self._dataset, self._retry_at = None, time.monotonic() + _RETRY_SECONDS
            self.note_problem(str(error))
        self._read_for = training

    def note_contact(self, news: str) -> None:
        self._standing.contact = news
        self._save()

    def note_problem(self, problem: str) -> None:
        self._standing.problem = problem
        with suppress(OSError):  # The problem may be a full disk.
            self._save()

    def _save(self) -> None:
        folders.write(self._folder / STANDING_FILE, self._standing)

    def _offered(self) -> int:
        return (self._offer or self._standing).mark

    def _condition(self) -> Condition:
        if self.coordinator_edition != edition():
            return "on another version"
        if self._training and self._training != self._read_for:
            return "reading its logs"
        if self._retry_at and not self._dataset:
            return "without data"
        return "ready" if self._training else "idle"

    def _read_logs(self, training: int | None) -> None:
        say(f"Reading this site's logs and labels for {f'training {training}' if training else 'a test'}.")
        dataset = refresh(self._folder, model_in_service(self._folder, remembered(self._folder)))
        say(counts_table(dataset))
        self._dataset, self._prepared = dataset, None
        self.note_problem("")

    def _consider(self, offer: wire.Offer, dataset: Dataset) -> None:
        outcome = rollout.consider(self._folder, offer, dataset, self._install)
        self._standing.judgement, self._standing.notes = outcome.judgement, outcome.notes
        self._standing.mark = offer.mark
        if self._offer is offer:
            self._offer = None
        self._save()

    def _take_turn(self, turn: wire.Turn, dataset: Dataset) -> wire.Result:
        settings, key = continuing(turn.architecture, turn.seed), (turn.architecture, turn.seed)
        architecture, recipe = settings.architecture, settings.recipe
        if not (prepared := self._prepared) or prepared[0] != key:
            own = Site.prepare(self._name, dataset.train, architecture, recipe, dataset.chances)
            self._prepared = prepared = key, own, Site.trusted(trusted_for(settings), architecture, recipe)
        plan = Plan(architecture, recipe, turn.seed, turn.step, turn.weights, (self._name,), turn.elapsed)
        return wire.Result(train(plan, [prepared[1]], prepared[2])[self._name])
