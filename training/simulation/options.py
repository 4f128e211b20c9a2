"""From the options of `simulate` to what it runs. An option that would have no effect is an error."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import msgspec

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.model.session import BUNDLED
from fedids.training.learning.aggregation import too_few
from fedids.training.learning.fine_tuning import fine_tuning
from fedids.training.learning.network import KDD_ARCHITECTURE, Architecture, Weights
from fedids.training.learning.onnx_file import read_model
from fedids.training.learning.state import Settings, State
from fedids.training.report.experiment import Attack, Experiment
from fedids.training.simulation import sources
from fedids.training.simulation.attacks import ADAPTIVE_STRENGTH, choose_attackers
from fedids.training.simulation.data import Data
from fedids.training.simulation.split import SKEW

SITES = 5


def data(args: Namespace) -> Data:
    for path in args.data:
        if not path.exists():
            raise InputError(f"{path} does not exist")
    if folders := sources.site_folders(args.data):
        if args.sites not in (None, len(folders)) or args.split or args.skew:
            raise InputError("each folder in --data is one site, so leave out --sites, --split and --skew")
        return sources.site_datasets(folders)
    if args.split == "iid" and args.skew:
        raise InputError("--skew needs --split skewed")
    sites, skew = args.sites or SITES, None if args.split == "iid" else args.skew or SKEW
    if args.data:
        return sources.nsl_kdd(args.data, sites, skew, args.seed)
    return sources.generated(sites, skew, args.seed)


def start(args: Namespace, data: Data) -> State:
    defaults, weights = _starting_point(args, data)
    settings = msgspec.structs.replace(
        defaults,
        seed=args.seed,
        clip=not args.no_clip,
        participation=not args.no_scheduler,
        hessian=not args.no_hessian,
        **_given(rounds=args.rounds, aggregator=args.aggregator, trim=args.trim, detector=args.detector),
    )
    for option, number in ("--attack-start", args.attack_start), ("--newcomer", args.newcomer):
        if number and number > settings.rounds:
            raise InputError(f"{option} {number} is after the last round, {settings.rounds}")
    if args.trim and settings.aggregator != "trimmed-mean":
        raise InputError("--trim needs --aggregator trimmed-mean")
    if shortage := too_few(settings.aggregator, len(data.sites), settings.trim):
        raise InputError(f"{shortage}; add sites or choose --aggregator fedavg")
    return State.start(settings, weights)


def _starting_point(args: Namespace, data: Data) -> tuple[Settings, Weights | None]:
    if not args.start:
        shape = KDD_ARCHITECTURE if data.kdd else Architecture()
        return Settings(msgspec.structs.replace(shape, all_columns=args.all_columns)), None
    if args.all_columns:
        raise InputError("the model in --start fixes the columns, so leave out --all-columns")
    path = BUNDLED if args.start == Path("bundled") else args.start
    if not path.is_file():
        raise InputError(f"{path} is not a model file")
    trained = read_model(path.read_bytes())
    if any(rows.counts().keys() - trained.architecture.classes for rows in data.sites.values()):
        raise InputError(f"the data has classes that {path} lacks; start from another model")
    settings = msgspec.structs.replace(fine_tuning(trained.architecture), thresholds=trained.info.thresholds)
    return settings, trained.weights


def experiment(args: Namespace, data: Data) -> Experiment:
    joins = {list(data.sites)[-1]: args.newcomer} if args.newcomer else {}
    manner = _given(start=args.attack_start, period=args.attack_period, strength=args.attack_strength)
    if args.attack == "none" and (args.malicious or manner):
        raise InputError("say what the malicious sites do, with --attack")
    if args.attack == "none" or args.malicious == 0:
        return Experiment(None, args.absence, joins)
    if (args.malicious or 1) >= len(data.sites):
        raise InputError(f"at least one of the {len(data.sites)} sites must be honest")
    if args.attack_strength and args.attack in ("backdoor", "label-flip", "all-normal"):
        raise InputError(f"{args.attack} poisons labels, and has no --attack-strength")
    if args.attack == "adaptive" and manner.setdefault("strength", ADAPTIVE_STRENGTH) > 1:
        raise InputError("the strength of an adaptive attack is at most 1")
    attackers = choose_attackers(list(data.sites), args.seed, args.malicious)
    return Experiment(Attack(args.attack, attackers, **manner), args.absence, joins)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
