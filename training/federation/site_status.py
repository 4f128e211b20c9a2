"""What a site remembers between runs of `join`, and shows in `status`."""

from pathlib import Path

import msgspec

from fedids.training.data import folders
from fedids.training.federation.progress import SiteVerdict

STATUS_FILE = "standing.json"


class SiteStatus(folders.Record):
    contact: str = ""  # How the connection stands.
    problem: str = ""  # Why the site cannot take part. It can name hosts and files, and is never sent.
    verdict: SiteVerdict | None = msgspec.field(default=None, name="judgement")
    # Of the model that it is about. A model is tested once, so one that was rolled back stays out.
    candidate_id: int = msgspec.field(default=0, name="mark")
    # What came of it. These can name hosts, and are never sent.
    notes: list[str] = msgspec.field(default_factory=list)


def read_site_status(folder: Path) -> SiteStatus:
    return folders.read(folder / STATUS_FILE, SiteStatus) or SiteStatus()
