"""Making a site's dataset from the logs and labels that it has now."""

import hashlib
from pathlib import Path

from fedids.sidecar.atomic import replacing
from fedids.sidecar.detection.model import Model
from fedids.sidecar.errors import InputError
from fedids.sidecar.eve.decoder import Decoder
from fedids.sidecar.eve.logs import read_logs
from fedids.sidecar.service.startup import policy
from fedids.sidecar.terminal import say
from fedids.training.labelling.build import build_dataset
from fedids.training.labelling.counts import counts_table
from fedids.training.labelling.dataset import DATASET_FILE, Dataset, Unusable, load_dataset, save_dataset
from fedids.training.labelling.labeller import Labeller
from fedids.training.labelling.labels_file import LABELS_FILE, read_labels
from fedids.training.labelling.signatures import MAP_FILE, SHIPPED_MAP, Alerts, read_map
from fedids.training.labelling.sources import Sources, current_logs, no_logs, remembered, settings


def refresh(folder: Path, model: Model) -> Dataset:
    """The dataset, made again if a log, a label, the allow-list or the model in service has changed."""
    sources, earlier = remembered(folder), _earlier(folder)
    logs = [path for path in current_logs(sources) if path.is_file() and path.stat().st_size]
    if earlier and not logs:
        say(f"{no_logs(sources)}. Until then, the data from before is used, without newer labels.")
        return earlier
    if earlier and earlier.summary.inputs == _digest(folder, sources, logs, model):
        return earlier
    return make_dataset(folder, sources, logs, model)


def make_dataset(folder: Path, sources: Sources, logs: list[Path], model: Model) -> Dataset:
    """Read the logs and store their dataset. After an error, the stored one is as it was."""
    if not logs:
        raise no_logs(sources)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if not (folder / MAP_FILE).exists():
        with replacing(folder / MAP_FILE) as file:
            file.write(SHIPPED_MAP.read_bytes())
    inputs, allow = _digest(folder, sources, logs, model), policy(settings(sources)).allow
    alerts = Alerts(read_map(folder / MAP_FILE))
    labeller = Labeller(read_labels(folder / LABELS_FILE), alerts, allow, model)
    # The sort reads every log before it yields a flow, so each flow's alerts are known by then.
    dataset = build_dataset(read_logs(logs, Decoder(alerts.note)), labeller, _earlier(folder), inputs)
    if not len(dataset.rows):
        raise InputError(f"no flow is left to train on; add logs or labels\n{counts_table(dataset)}")
    save_dataset(folder, dataset)
    return dataset


def _earlier(folder: Path) -> Dataset | None:
    try:
        return load_dataset(folder)
    except Unusable as error:
        if (folder / DATASET_FILE).exists():
            say(f"{error.problem}; it is made anew from the logs")
        return None


def _digest(folder: Path, sources: Sources, logs: list[Path], model: Model) -> str:
    service = settings(sources)
    typed = [folder / LABELS_FILE, folder / MAP_FILE, service.allow_file]
    stats = [(str(path), path.stat()) for path in sorted(filter(None, [*logs, *typed])) if path.is_file()]
    facts = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]
    return hashlib.sha256(repr((facts, service.allow, model.id)).encode()).hexdigest()
