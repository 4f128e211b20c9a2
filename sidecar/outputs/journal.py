"""A line on stderr, and so in the journal, for each new incident."""

import logging
from collections.abc import Sequence

from fedids.sidecar.detect.incident import Incident
from fedids.sidecar.outputs.output import Output

log = logging.getLogger(__name__)


class Journal(Output):
    def report(self, incidents: Sequence[Incident]) -> None:
        for incident in incidents:
            if not incident.update:
                source = "" if incident.many_sources else f" ({incident.label} from {incident.src_ip})"
                log.warning(f"Incident {incident.id}: {incident.evidence}{source}")
