"""From the options of `simulate` to what it runs. An option that would have no effect is an error."""

from argparse import Namespace
from typing import Any

from fedids.sidecar.detection.classes import KDD_CLASSES
from fedids.sidecar.errors import InputError
from fedids.training.learning.aggregation import too_few
from fedids.training.learning.network import Architecture
from fedids.training.learning.onnx_file import read_model
from fedids.training.learning.state import Settings, State
from fedids.training.simulation import sources
from fedids.training.simulation.attacks import ADAPTIVE_STRENGTH, Attack, choose_attackers
from fedids.training.simulation.data import Data
from fedids.training.simulation.rounds import Scenario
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
    architecture, weights = Architecture(all_columns=args.all_columns), None
    if args.start:
        if args.all_columns:
            raise InputError("the model in --start fixes the columns, so leave out --all-columns")
        if not args.start.is_file():
            raise InputError(f"{args.start} is not a model file")
        trained = read_model(args.start.read_bytes())
        architecture, weights = trained.architecture, trained.weights
        if any(rows.labels.max() >= architecture.classes for rows in data.sites.values()):
            raise InputError(f"the data has classes that {args.start} lacks; start from another model")
    elif data.kdd:
        architecture = Architecture(context=False, classes=len(KDD_CLASSES), all_columns=args.all_columns)
    settings = Settings(
        architecture,
        seed=args.seed,
        clip=not args.no_clip,
        scheduler=not args.no_scheduler,
        hessian=not args.no_hessian,
        **_given(rounds=args.rounds, aggregator=args.aggregator, trim=args.trim, detector=args.detector),
    )
    if args.trim and settings.aggregator != "trimmed-mean":
        raise InputError("--trim needs --aggregator trimmed-mean")
    if shortage := too_few(settings.aggregator, len(data.sites), settings.trim):
        raise InputError(f"{shortage}; add sites or choose --aggregator fedavg")
    return State.start(settings, weights)


def scenario(args: Namespace, data: Data) -> Scenario:
    joins = {list(data.sites)[-1]: args.newcomer} if args.newcomer else {}
    manner = _given(start=args.attack_start, period=args.attack_period, strength=args.attack_strength)
    if args.attack == "none" and (args.malicious or manner):
        raise InputError("say what the malicious sites do, with --attack")
    if args.attack == "none" or args.malicious == 0:
        return Scenario(None, args.absence, joins)
    if (args.malicious or 1) >= len(data.sites):
        raise InputError(f"at least one of the {len(data.sites)} sites must be honest")
    if args.attack_strength and args.attack in ("backdoor", "label-flip", "all-normal"):
        raise InputError(f"{args.attack} poisons labels, and has no --attack-strength")
    if args.attack == "adaptive" and manner.setdefault("strength", ADAPTIVE_STRENGTH) > 1:
        raise InputError("the strength of an adaptive attack is at most 1")
    attackers = choose_attackers(list(data.sites), args.seed, args.malicious)
    return Scenario(Attack(args.attack, attackers, **manner), args.absence, joins)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
