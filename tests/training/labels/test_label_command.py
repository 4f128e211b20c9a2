import os

import pytest

from support.programs import need_root, run


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["unsure"], "would cover every flow"), (["clean", "--until", "2999-01-01Z"], "is in the future")],
)
def test_a_label_for_everything_to_come_is_refused(tmp_path, arguments, message):
    done = run("fedids-train", "label", *arguments, "--dir", tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True)
    assert not (tmp_path / "labels.csv").exists()


def test_after_sudo_the_folders_owner_can_read_the_labels(tmp_path):
    need_root()
    os.chown(tmp_path, 4711, 4712)
    for host in ("10.0.0.5", "10.0.0.6"):
        done = run("fedids-train", "label", "clean", "--source", host, "--dir", tmp_path, umask=0o077)
        assert done.returncode == 0, done.stderr
        left = [path.stat() for path in tmp_path.iterdir()]
        assert [(stat.st_uid, stat.st_gid, stat.st_mode & 0o777) for stat in left] == [(4711, 4712, 0o640)]
