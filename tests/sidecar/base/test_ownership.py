import os

import pytest

from fedids.sidecar.base.ownership import replacing_for_owner
from support.programs import need_root

ROOT, USER, OTHER = (0, 0), (4711, 4712), (4713, 4714)


@pytest.mark.parametrize(
    ("folder_owner", "folder_mode", "old_owner", "expected"),
    [
        (USER, 0o700, None, USER),
        (USER, 0o700, ROOT, USER),
        (ROOT, 0o755, None, ROOT),
        (ROOT, 0o755, OTHER, OTHER),
        (ROOT, 0o1777, OTHER, ROOT),
    ],
)
def test_who_owns_what_root_writes(tmp_path, folder_owner, folder_mode, old_owner, expected):
    need_root()
    path = tmp_path / "file"
    if old_owner:
        path.touch()
        os.chown(path, *old_owner)
    os.chown(tmp_path, *folder_owner)
    tmp_path.chmod(folder_mode)
    with replacing_for_owner(path, 0o600) as file:
        file.write(b"new")
    assert (path.stat().st_uid, path.stat().st_gid, path.read_bytes()) == (*expected, b"new")
