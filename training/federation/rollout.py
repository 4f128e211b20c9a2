"""What a site does with a finished model: build its file, test it, and put it in service if it passes."""

import logging
from pathlib import Path

from fedids.sidecar.base.atomic import replacing
from fedids.sidecar.base.errors import InputError
from fedids.sidecar.model import store
from fedids.sidecar.model.session import Model
from fedids.training.federation.progress import MAX_REASONS, SiteVerdict
from fedids.training.federation.site_status import SiteStatus
from fedids.training.federation.summary import verdict_line
from fedids.training.federation.wire import CandidateModel
from fedids.training.labels import sources
from fedids.training.labels.dataset import Dataset
from fedids.training.learning.acceptance import Verdict, judge
from fedids.training.learning.onnx_file import export

log = logging.getLogger(__name__)

_CANDIDATE_FILE = "candidate.onnx"


def judge_and_install(folder: Path, candidate: CandidateModel, dataset: Dataset, install: bool) -> SiteStatus:
    """The file is built here from bare weights, so its graph, labels and thresholds are this site's own."""
    current, path = sources.model_in_service(folder, sources.remembered(folder)), folder / _CANDIDATE_FILE
    name, provenance = f"federation-{candidate.round}", {"round": candidate.round}
    with replacing(path) as file:
        file.write(
            export(candidate.architecture, candidate.weights, name, current.info.thresholds, provenance)
        )
    try:
        verdict = judge(Model(path), current, dataset)
    except InputError as error:
        log.warning(str(error))
        verdict = Verdict(False, ["it cannot be run"], {}, [])
    report = SiteVerdict(candidate.round, verdict.accepted, verdict.reasons[:MAX_REASONS], verdict.scores)
    if verdict.accepted:
        notes = [_put_in_service(folder, path.replace(folder / sources.ACCEPTED_FILE), install)]
    else:
        notes = [f"{current.id} stays in service.", *verdict.advice]
    for line in (verdict_line("This site", report), *notes):
        log.log(logging.INFO if verdict.accepted else logging.WARNING, line)
    return SiteStatus(verdict=report, notes=notes)


def _put_in_service(folder: Path, path: Path, install: bool) -> str:
    service = sources.local_service(sources.remembered(folder))
    by_hand = f"To put it in service, run on the firewall: fedids model install {path}"
    if not service or not install:
        return by_hand
    if service.model:
        return f"It is not installed, because the setting `model` pins {service.model}. {by_hand}"
    try:
        return f"Installed {store.install(path, service.state_dir).id} in {service.state_dir}."
    except (InputError, OSError) as error:
        return f"It could not be installed ({error}). {by_hand}"
