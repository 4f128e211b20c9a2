"""Make this site's key, and its request to join a federation.

The key stays in the site's folder. The request holds nothing secret; send it to the coordinator's
administrator, who returns an approval for `fedids-train join`.
"""

import argparse
import logging
import shutil
from pathlib import Path

from fedids.training.data import folders
from fedids.training.federation import enrolment

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", type=str.lower, help="the site's name: letters, digits and hyphens")
    add("--federation", required=True, metavar="FINGERPRINT", help="as `fedids-train init` printed it")
    add("--out", type=Path, default=Path(), metavar="DIR", help="where to put the request (default: here)")
    folders.add_site_option(parser)


def main(args: argparse.Namespace) -> None:
    request = enrolment.enrol(args.dir, args.name, args.federation)
    copy = shutil.copyfile(request, args.out / request.name)
    log.info(f"Send {copy} to the coordinator's administrator.")
    log.info(f"`fedids-train approve` will show them this key: {enrolment.read_request(request).short_key}")
