"""Past incidents, from the alert file and its rotated copies."""

from pathlib import Path

from fedids.sidecar.detection.alert_record import read_alerts
from fedids.sidecar.detection.incident import Incident
from fedids.sidecar.service.rotation import Kind, files


def latest_reports(alerts: Path) -> list[Incident]:
    """Each incident once, as it was last reported, the most recently active last."""
    paths = files(alerts, Kind.ROTATED, Kind.LIVE) or [alerts]  # Reading a missing file names the cause.
    latest = {incident.id: incident for path in paths for incident in read_alerts(path)}
    return sorted(latest.values(), key=lambda incident: incident.last)
