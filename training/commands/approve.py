"""Sign sites' requests to join, and write an approval to send back to each.

An approved site takes part in training and receives every model, so make sure who sent the request:
the key that this command shows must be the one that `fedids-train enrol` showed them.
"""

import argparse
import logging
from pathlib import Path

from fedids.training.data import folders
from fedids.training.federation import enrolment

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("requests", nargs="+", type=Path, metavar="REQUEST", help="a site's NAME.request.zip")
    add("--out", type=Path, default=Path(), metavar="DIR", help="where to put approvals (default: here)")
    folders.add_coordinator_option(parser)


def main(args: argparse.Namespace) -> None:
    for path, request in [(path, enrolment.read_request(path)) for path in args.requests]:
        approval = enrolment.approve(args.dir, path, args.out)
        log.info(f"Approved {request.name}, with the key {request.short_key}. Send it {approval}.")
