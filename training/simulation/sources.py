"""Where a simulation's rows come from."""

import logging
from collections.abc import Sequence
from pathlib import Path

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.model.classes import NORMAL
from fedids.training.data import nslkdd
from fedids.training.data.rows import Rows
from fedids.training.labels.dataset_file import DATASET_FILE, load_dataset
from fedids.training.learning.network import random_stream
from fedids.training.simulation.data import Data
from fedids.training.simulation.split import hold_out, split
from fedids.training.synthetic.samples import reference_rows

log = logging.getLogger(__name__)

_GENERATED_ROWS, _GENERATED_TEST_ROWS = 12_000, 4_000


def generated(sites: int, skew: float | None, seed: int) -> Data:
    log.info(f"No --data, so the traffic is generated. NSL-KDD can be had from {nslkdd.SOURCE}")
    own_seed, test_seed = random_stream("generated sites", seed).integers(2**31, size=2).tolist()
    rows, test = reference_rows(own_seed, _GENERATED_ROWS), reference_rows(test_seed, _GENERATED_TEST_ROWS)
    return Data("generated traffic", split(rows, sites, skew, seed), "other generated traffic", test)


def nsl_kdd(paths: Sequence[Path], sites: int, skew: float | None, seed: int) -> Data:
    """From a folder, or from a training file and perhaps a test file."""
    train_file, test_file = _kdd_files(paths)
    train = nslkdd.read(train_file)
    if test_file:
        test = nslkdd.read(test_file)
        dealt = split(train.rows, sites, skew, seed)
        return Data(train_file.name, dealt, test_file.name, test.rows, test.novel, kdd=True)
    log.warning("There is no KDDTest+ file, so a random fifth of the rows is the test, which is far easier.")
    rows, held = hold_out(train.rows, seed)
    if not len(held):
        raise InputError(f"{train_file} has too few rows to hold some out for testing")
    dealt = split(rows, sites, skew, seed)
    return Data(train_file.name, dealt, f"a random fifth of {train_file.name}", held, kdd=True)


def _kdd_files(paths: Sequence[Path]) -> tuple[Path, Path | None]:
    if len(paths) <= 2 and not any(path.is_dir() for path in paths):
        train, *test = sorted(paths, key=lambda path: "test" in path.name.lower())
        return train, test[0] if test else None
    if len(paths) == 1 and (found := nslkdd.find(paths[0], "train")):
        return found, nslkdd.find(paths[0], "test")
    raise InputError(
        "--data takes one folder with KDDTrain+.txt, or a training and a test file, or folders that "
        f"`fedids-train dataset` has filled. NSL-KDD can be had from {nslkdd.SOURCE}"
    )


def site_folders(paths: Sequence[Path]) -> list[Path]:
    """The sites that the paths name, if any: folders of `dataset`, their files, or one folder of them."""
    if len(paths) == 1 and (inside := sorted(paths[0].glob(f"*/{DATASET_FILE}"))):
        paths = inside
    folders = [path.parent if path.name == DATASET_FILE else path for path in paths]
    return folders if any((folder / DATASET_FILE).is_file() for folder in folders) else []


def site_datasets(folders: Sequence[Path]) -> Data:
    """Each folder is a site of the same name, which trains just as it would in a real federation."""
    datasets = {folder.resolve().name: load_dataset(folder) for folder in folders}
    if len(datasets) < len(folders):
        raise InputError("two folders in --data have the same name; a site is named after its folder")
    test = Rows.join(dataset.rows[dataset.is_held_out] for dataset in datasets.values())
    if not len(test) or not all(len(dataset.train) for dataset in datasets.values()):
        raise InputError("the sites have too few flows; run `fedids-train dataset` on longer logs")
    return Data(
        "their own traffic",
        {name: dataset.train for name, dataset in datasets.items()},
        "the sites' held-out flows" + ("" if (test.labels != NORMAL).any() else ", which include no attack"),
        test,
        sample_weights={name: dataset.sample_weights for name, dataset in datasets.items()},
    )
