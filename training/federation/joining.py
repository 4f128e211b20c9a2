"""The loop of `join`: doing the site's slow work, and saying how the connection stands."""

import logging
import os
import sys
import time
from pathlib import Path

from fedids.sidecar.base.errors import InputError
from fedids.training.federation.client import Client, connecting, diagnose
from fedids.training.federation.compatibility import compatibility_hash
from fedids.training.federation.enrolment import Identity
from fedids.training.federation.participant import Participant

log = logging.getLogger(__name__)

_SILENCE_SECONDS = 10
_DIAGNOSIS_SECONDS = 60


def take_part(folder: Path, site: Identity, participant: Participant) -> None:
    began_in = Path.cwd()
    with connecting(folder, site, participant.answer) as client:
        reported, began, next_diagnosis = "", time.monotonic(), 0.0
        while client.is_running() and not client.is_revoked:
            participant.work()
            now, level, contact = time.monotonic(), logging.WARNING, reported
            if now - (client.last_asked or began) < _SILENCE_SECONDS:
                (level, contact), next_diagnosis = _contact(site, client, participant), 0.0
            elif now >= next_diagnosis:
                contact = f"No contact with {site.host}:{site.port}: {diagnose(folder, site)}. Still trying."
                next_diagnosis = now + _DIAGNOSIS_SECONDS
            if contact != reported:
                log.log(level, reported := contact)
                participant.note_contact(contact)
            time.sleep(0.2)
        if client.is_revoked:
            problem = f"the coordinator has revoked {site.name}; ask its administrator"
            participant.note_problem(problem)
            raise InputError(problem)
    # NVFlare gives up if the coordinator goes away during the handshake, and cannot start twice.
    time.sleep(2)
    os.chdir(began_in)
    os.execv(sys.executable, sys.orig_argv)


def _contact(site: Identity, client: Client, participant: Participant) -> tuple[int, str]:
    """How the connection stands while it is not silent, with the level to log that at."""
    if client.last_asked is None:
        return logging.INFO, f"Connecting to {site.host}:{site.port} as {site.name}."
    if participant.coordinator_hash != compatibility_hash():
        theirs = " ".join(participant.coordinator_hash[:40].split())
        versions = f"The coordinator runs fedids {theirs} and this site {compatibility_hash()}"
        return logging.WARNING, f"{versions}; they must be the same to train."
    return logging.INFO, f"Connected to {site.host}:{site.port}."
