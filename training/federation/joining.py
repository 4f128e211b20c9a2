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
        news, began, next_diagnosis = "", time.monotonic(), 0.0
        while client.is_running() and not client.turned_away:
            participant.work()
            now, latest = time.monotonic(), news
            if now - (client.last_asked or began) < _SILENCE_SECONDS:
                latest, next_diagnosis = _good_news(site, client, participant), 0.0
            elif now >= next_diagnosis:
                latest = f"No contact with {site.host}:{site.port}: {diagnose(folder, site)}. Still trying."
                next_diagnosis = now + _DIAGNOSIS_SECONDS
            if latest != news:
                log.info(news := latest)
                participant.note_contact(news)
            time.sleep(0.2)
        if client.turned_away:
            problem = f"the coordinator has revoked {site.name}; ask its administrator"
            participant.note_problem(problem)
            raise InputError(problem)
    # NVFlare gives up if the coordinator goes away during the handshake, and cannot start twice.
    time.sleep(2)
    os.chdir(began_in)
    os.execv(sys.executable, sys.orig_argv)


def _good_news(site: Identity, client: Client, participant: Participant) -> str:
    if client.last_asked is None:
        return f"Connecting to {site.host}:{site.port} as {site.name}."
    if participant.coordinator_hash != compatibility_hash():
        theirs = " ".join(participant.coordinator_hash[:40].split())
        ours = compatibility_hash()
        return f"The coordinator runs fedids {theirs} and this site {ours}; they must be the same to train."
    return f"Connected to {site.host}:{site.port}."
