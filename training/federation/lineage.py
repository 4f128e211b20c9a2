"""Which model a training run starts from, and which one the sites are sent."""

from pathlib import Path

import numpy as np
from msgspec.structs import replace

from fedids.training.federation.enrolment import start_model_path
from fedids.training.federation.progress import Progress
from fedids.training.federation.wire import CandidateModel
from fedids.training.learning.growth import grown_update
from fedids.training.learning.history import History
from fedids.training.learning.onnx_file import Trained, read_model
from fedids.training.learning.state import State


def model_after(folder: Path, number: int) -> Trained:
    """The model that a round ended with, or for 0 the one that the federation was made with."""
    return read_model(History(folder).model(number) if number else start_model_path(folder).read_bytes())


def candidate_after(folder: Path, number: int) -> CandidateModel:
    """With only the columns and classes that it was trained with.

    Grown by an upgrade, it would be a new model to a site, which would install it even after a rollback.
    """
    model = model_after(folder, number)
    classes = tuple(one.name for one in model.info.classes)
    stored = replace(model.architecture, context=model.info.context, classes=classes)
    origins = grown_update(stored, np.arange(1, stored.size + 1, dtype=np.float32))  # 0 for a new weight.
    return CandidateModel(stored, model.weights[origins.argsort()[-stored.size :]], number)


def next_base(progress: Progress, state: State) -> int:
    """The round whose model is in service: the last, unless most sites that judged it refused it.

    Then it is where the refused training run began. If a quarantine took that run back further still, it is
    the model that it went back to, because the one before had the quarantined site's influence in it.
    """
    verdicts = [one.accepted for name, one in progress.verdicts().items() if name not in state.quarantined]
    if 2 * sum(verdicts) >= len(verdicts):
        return progress.round
    steps = {done.number: done.step for done in state.rounds if done.number >= progress.first_round - 1}
    earliest = min(steps, key=steps.__getitem__)
    went_back = steps[earliest] < steps.get(progress.first_round - 1, 0)
    return earliest if went_back else progress.base_round
