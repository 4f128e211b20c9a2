"""What a site remembers between runs of `join`, and shows in `status`."""

from pathlib import Path

import msgspec

from fedids.training.data import folders
from fedids.training.federation.progress import Judgement

STATUS_FILE = "standing.json"


class SiteStatus(folders.Record):
    contact: str = ""  # The latest news of the connection.
    problem: str = ""  # Why the site cannot take part. It can name hosts and files, and is never sent.
    judgement: Judgement | None = None  # A model is tested once, so one that was rolled back stays out.
    mark: int = 0  # Of the offer that was judged.
    # What came of it. These can name hosts, and are never sent.
    notes: list[str] = msgspec.field(default_factory=list)


def read_site_status(folder: Path) -> SiteStatus:
    return folders.read(folder / STATUS_FILE, SiteStatus) or SiteStatus()
