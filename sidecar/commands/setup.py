"""Write the files for Suricata, systemd, logrotate, Prometheus and Grafana.

  fedids setup DIR         writes them all into a folder, to read or to place yourself
  fedids setup --install   as root: fits them to this host's Suricata and puts them in /etc

--install also creates the service's user and adds one `include` line to suricata.yaml. It restarts
nothing. Either form can be run again after an upgrade: a file that you have edited is kept.
"""

import argparse
import logging
import os
from pathlib import Path

from fedids.sidecar.admin import install
from fedids.sidecar.admin.placement import KEPT, place
from fedids.sidecar.admin.suricata_config import DEFAULT_YAML, flow_log, read_settings
from fedids.sidecar.base.text import printable
from fedids.sidecar.service.config import DEFAULT_FILE

log = logging.getLogger(__name__)

_NEXT_STEPS = """
Now run these. The restart briefly interrupts traffic if Suricata is inline.
  systemctl daemon-reload
  systemctl restart suricata fedids
  systemctl enable fedids
  fedids doctor      # half a minute later, once Suricata has logged some flows"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("folder", nargs="?", type=Path, metavar="DIR", help="write the files here")
    where.add_argument("--install", action="store_true", help="install the service on this host")
    parser.add_argument(
        "--suricata-config", type=Path, default=DEFAULT_YAML, metavar="FILE", help="default: %(default)s"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="show what would be written, and write nothing"
    )


def main(args: argparse.Namespace) -> None:
    os.umask(0o022)  # Other users must read these files, however strict root's own umask is.
    if args.install:
        _install(args.suricata_config.absolute(), args.dry_run)
    else:
        files = {args.folder / name: text for name, text in install.shipped_files().items()}
        _show(place(files, args.folder, args.dry_run))
    if args.dry_run:
        log.info("This was a dry run: nothing was written.")


def _install(yaml: Path, dry_run: bool) -> None:
    install.check_host()
    settings = read_settings(yaml)
    outcomes = place(install.system_files(yaml, settings), DEFAULT_FILE.parent, dry_run)
    if not install.is_included(settings):
        outcomes[yaml] = "appended to"
        if not dry_run:
            install.append_include(yaml, settings)
    _show(outcomes)
    if flow_log(settings) is None:
        log.warning(
            f"Suricata logs no flows to a file. In {yaml}, enable eve-log and add `- flow` to its types."
        )
    if not dry_run:
        install.create_user()
        for line in _NEXT_STEPS.split("\n"):
            log.info(line)


def _show(outcomes: dict[Path, str]) -> None:
    for path, outcome in outcomes.items():
        print(printable(f"{outcome:<12}{path}"), flush=True)
    if KEPT in outcomes.values():
        log.warning(
            "Your edited files were kept. To compare them with the shipped ones: fedids setup NEW-FOLDER"
        )
