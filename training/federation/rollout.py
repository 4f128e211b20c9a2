"""What a site does with a finished model: build its file, test it, and put it in service if it passes."""

from pathlib import Path

from fedids.sidecar.atomic import replacing
from fedids.sidecar.detection.model import Model
from fedids.sidecar.errors import InputError
from fedids.sidecar.service import model_store
from fedids.sidecar.terminal import say
from fedids.training.acceptance import Verdict, judge
from fedids.training.federation.progress import MAX_REASONS, Judgement
from fedids.training.federation.standing import ACCEPTED_FILE, Standing
from fedids.training.federation.summary import verdict_line
from fedids.training.federation.wire import Offer
from fedids.training.labelling import sources
from fedids.training.labelling.dataset import Dataset
from fedids.training.learning.onnx_file import export

_CANDIDATE_FILE = "candidate.onnx"


def consider(folder: Path, offer: Offer, dataset: Dataset, install: bool) -> Standing:
    """The file is built here from bare weights, so its graph, labels and thresholds are this site's own."""
    current, path = sources.model_in_service(folder, sources.remembered(folder)), folder / _CANDIDATE_FILE
    name, provenance = f"federation-{offer.round}", {"round": offer.round}
    with replacing(path) as file:
        file.write(export(offer.architecture, offer.weights, name, current.info.thresholds, provenance))
    try:
        verdict = judge(Model(path), current, dataset)
    except InputError as error:
        say(str(error))
        verdict = Verdict(False, ["it cannot be run"], {}, [])
    judgement = Judgement(offer.round, verdict.accepted, verdict.reasons[:MAX_REASONS], verdict.scores)
    if verdict.accepted:
        notes = [_hand_over(folder, path.replace(folder / ACCEPTED_FILE), install)]
    else:
        notes = [f"{current.id} stays in service.", *verdict.advice]
    say("\n".join([verdict_line("This site", judgement), *notes]))
    return Standing(judgement=judgement, notes=notes)


def _hand_over(folder: Path, path: Path, install: bool) -> str:
    service = sources.local_service(sources.remembered(folder))
    by_hand = f"To put it in service, run on the firewall: fedids model install {path}"
    if not service or not install:
        return by_hand
    if service.model:
        return f"It is not installed, because the setting `model` pins {service.model}. {by_hand}"
    try:
        return f"Installed {model_store.install(path, service.state_dir).id} in {service.state_dir}."
    except (InputError, OSError) as error:
        return f"It could not be installed ({error}). {by_hand}"
