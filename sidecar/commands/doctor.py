"""Check an installation, and print the fix for each fault.

It looks at Suricata's log, socket and rules, the model, the service's own files and the metrics
port, and changes nothing. Run as root, it checks permissions as the service's user. It exits with 1
if any check fails; a warning does not count.
"""

import argparse
import logging
from itertools import chain

from fedids.sidecar.admin.findings import Account
from fedids.sidecar.base.text import counted, printable
from fedids.sidecar.service import config

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    config.add_options(parser)


def main(args: argparse.Namespace) -> int:
    from fedids.sidecar.admin.check_log import check_log
    from fedids.sidecar.admin.check_service import check_service
    from fedids.sidecar.admin.check_suricata import check_suricata
    from fedids.sidecar.eve.rotation import sensor_folders

    settings = config.from_arguments(args)
    account = Account.of_service(settings)
    failures = 0
    for finding in chain(
        *(check_log(folder / eve.name, account) for eve in settings.eve for folder in sensor_folders(eve)),
        check_suricata(settings, account),
        check_service(settings, account),
    ):
        print(printable(f"{finding.level:<6}{finding.subject:<11}{finding.text}"), flush=True)
        if finding.fix:
            print(printable(f"{'':<6}{'fix:':<11}{finding.fix}"), flush=True)
        failures += finding.level == "FAIL"
    log.info(f"{counted(failures, 'check')} failed." if failures else "No check failed.")
    return 1 if failures else 0
