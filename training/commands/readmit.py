"""End a site's quarantine. It starts again as a newcomer, with a clean record.

`fedids-train status` shows why it was quarantined. The usual cause is a wrong label at that site.
"""

import argparse
import logging

from fedids.sidecar.base.errors import InputError
from fedids.training.data import folders
from fedids.training.federation import roster
from fedids.training.federation.progress import ordering, read_progress

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("site", metavar="SITE", type=str.lower)
    folders.add_coordinator_option(parser)


def main(args: argparse.Namespace) -> None:
    if roster.load(args.dir).member(args.site).revoked:
        raise InputError(f"{args.site} was revoked; to come back, it must enrol under a new name")
    site = read_progress(args.dir).sites.get(args.site)
    if not site or not site.quarantine:
        raise InputError(f"{args.site} is not quarantined")
    with ordering(args.dir) as orders:
        orders.readmit[args.site] = site.quarantined_in
    log.info(f"{args.site} takes part again from the next round.")
