"""Write these files with release 0.1.0, on a host that has Suricata: python make.py

`etc` is what `fedids setup --install` placed, and `state` holds a ban list and an unblock request.
"""

import sys
from pathlib import Path

import msgspec

from fedids.sidecar.link import install, store
from fedids.sidecar.link.ledger import Block, Ledger
from fedids.sidecar.link.placement import place
from fedids.sidecar.link.suricata_config import DEFAULT_YAML, read_settings

HERE, NOW = Path(__file__).parent, 1_800_000_000.25

sys.argv[0] = "/opt/fedids/bin/fedids"
files = install.system_files(DEFAULT_YAML, read_settings(DEFAULT_YAML))
place({HERE / path.relative_to("/"): text for path, text in files.items()}, HERE / "etc/fedids", False)

(HERE / "state").mkdir()
ledger = Ledger(
    listed={"r2l": {"192.0.2.66": NOW + 900, "2001:db8::66": NOW + 880}, "probe": {"10.0.0.70": NOW + 400}},
    blocks={
        "192.0.2.66": Block(NOW + 600, "r2l", "3f1c0a9be2d4"),
        "2001:db8::66": Block(NOW + 580, "r2l", "b07e55c1d9a8"),
    },
    spared={"192.0.2.66": NOW + 600, "2001:db8::66": NOW + 580, "198.51.100.7": NOW + 80_000},
)
store.save_ledger(HERE / "state", msgspec.json.encode(ledger))
store.leave_pardon(HERE / "state", "192.0.2.66")
