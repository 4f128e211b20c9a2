"""An administrator's verdict on an incident, as a row of the labels file."""

import time
from collections.abc import Iterable

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.headings import plain
from fedids.sidecar.base.sheet import Cells
from fedids.sidecar.detect.incident import Incident
from fedids.sidecar.eve.flows import SECOND
from fedids.training.labels.time_parsing import time_text

# An alert is written within an incident's first flows, and updated an hour later at the earliest.
_UNREPORTED_SECONDS = 3600


def verdict_row(incident: Incident, confirm: bool) -> Cells:
    if incident.summary:
        raise InputError(
            f"{incident.id} sums up a storm of incidents from many hosts; "
            "label its period or its hosts instead (see fedids-train label --help)"
        )
    return {
        "label": plain(incident.label) if confirm else "clean",
        **({"destination": incident.dest_ip} if incident.many_sources else {"source": incident.src_ip}),
        "from": time_text(int(incident.first * SECOND)),
        "until": time_text(int(_end(incident) * SECOND)),
        "incident": incident.id,
        "note": f"{incident.label}: {incident.evidence}"[:500],
    }


def also_covered(incident: Incident, others: Iterable[Incident]) -> list[Incident]:
    """Other incidents of the same host at the same time, which a dismissal would call clean too."""
    side = "dest_ip" if incident.many_sources else "src_ip"
    return [
        other
        for other in others
        if other.id != incident.id
        and getattr(other, side) == getattr(incident, side)
        and other.first <= _end(incident)
        and other.last >= incident.first
    ]


def _end(incident: Incident) -> float:
    """Nobody vouches for flows that are still to come."""
    return max(incident.last, min(incident.last + _UNREPORTED_SECONDS, time.time()))
