"""Write made-up traffic to stdout, as Suricata would log it.

The traffic is that of a busy network: browsing, servers, monitoring, peer-to-peer and more.
Each attack that you add is named on stderr, and may outlast --minutes.
Nothing is sent on any network.

    fedids-train generate --minutes 10 --attack port-scan | fedids scan -
"""

import argparse
import logging
import sys

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.progress import progress_bar
from fedids.sidecar.base.text import counted
from fedids.sidecar.eve import addresses
from fedids.sidecar.eve.flows import ends
from fedids.training.synthetic.eve_lines import eve_lines
from fedids.training.synthetic.random_generator import RandomGenerator
from fedids.training.synthetic.scenes import ATTACKS, Scene, actor_indices, network
from fedids.training.synthetic.sensor import written_at

log = logging.getLogger(__name__)

MOST_FLOWS, MOST_MINUTES = 10_000_000, 7 * 24 * 60
_BLOCK = 10_000
_ATTACKS = {actor.__name__.replace("_", "-"): actor for actor in ATTACKS}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--minutes", type=float, default=10, help="of ordinary traffic (default: 10)")
    parser.add_argument("--rate", type=float, default=50, help="ordinary flows a second (default: 50)")
    parser.add_argument(
        "--attack",
        action="append",
        default=[],
        choices=_ATTACKS,
        metavar="KIND",
        help=f"add an attack; may be repeated. One of: {', '.join(_ATTACKS)}",
    )
    parser.add_argument("--live", action="store_true", help="in the order of a live Suricata, not of start")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same log (default: 0)")


def main(args: argparse.Namespace) -> None:
    if not 0 < args.minutes <= MOST_MINUTES:
        raise InputError(f"--minutes must be above 0 and at most {MOST_MINUTES:,}")
    if not 0 <= args.minutes * 60 * args.rate <= MOST_FLOWS:
        raise InputError(f"--rate must be at least 0, and make at most {MOST_FLOWS:,} flows in that time")
    if args.seed < 0:
        raise InputError("--seed must be at least 0")
    scene = network(args.seed, args.minutes * 60, args.rate, [_ATTACKS[name] for name in args.attack])
    _name_attacks(scene, args.attack)
    flows = scene.flows
    written = written_at(flows, RandomGenerator(args.seed)) if args.live else ends(flows)
    order = (written if args.live else flows["start"]).argsort(kind="stable")
    with progress_bar("Writing", len(flows), "flow") as advance:
        for first in range(0, len(flows), _BLOCK):
            rows = order[first : first + _BLOCK]
            sys.stdout.buffer.writelines(eve_lines(flows.take(rows), written[rows]))
            advance(len(rows))
    log.info(f"Wrote {counted(len(flows), 'flow')}.")


def _name_attacks(scene: Scene, names: list[str]) -> None:
    for index, name in enumerate(names, len(scene.actors) - len(names)):
        own = scene.flows[actor_indices(scene.flows) == index]
        src, dest = (addresses.text(own[side][0]) for side in ("src", "dest"))
        log.info(f"{name}: {counted(len(own), 'flow')}, the first from {src} to {dest}")
