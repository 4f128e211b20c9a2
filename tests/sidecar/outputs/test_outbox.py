import pytest

from fedids.sidecar.outputs.outbox import Outbox
from support.rotating import RotatingLog

EARLIER = b'{"alert":0}\n'
OWED = [b'{"alert":1}\n', b'{"alert":2}\n']


def restart(folder, serial):
    outbox = Outbox(folder, serial)
    outbox.deliver(folder / "alerts.json")
    return (folder / "alerts.json").read_bytes()


def test_a_crash_after_any_byte_neither_loses_nor_doubles_an_alert(tmp_path):
    whole = b"".join(OWED)
    for written in range(len(whole) + 1):
        Outbox(tmp_path, None).prepare("saved", OWED)
        (tmp_path / "alerts.json").write_bytes(EARLIER + whole[:written])
        assert restart(tmp_path, "saved") == EARLIER + whole
        assert restart(tmp_path, "saved") == EARLIER + whole


def test_alerts_whose_checkpoint_was_never_saved_are_dropped(tmp_path):
    Outbox(tmp_path, None).prepare("unsaved", OWED)
    assert restart(tmp_path, "saved") == b""


@pytest.mark.parametrize("compressed", [False, True])
def test_an_alert_that_was_rotated_away_is_not_written_again(tmp_path, compressed):
    Outbox(tmp_path, None).prepare("saved", OWED)
    alerts = RotatingLog(tmp_path / "alerts.json")
    alerts.write(EARLIER + OWED[0])
    alerts.rename()
    if compressed:
        alerts.compress()
    assert restart(tmp_path, "saved") == OWED[1]


def test_an_alert_never_joins_a_foreign_half_line(tmp_path):
    Outbox(tmp_path, None).prepare("saved", OWED)
    (tmp_path / "alerts.json").write_bytes(EARLIER + b"a note")
    assert restart(tmp_path, "saved") == EARLIER + b"a note\n" + b"".join(OWED)


@pytest.mark.parametrize("written", [0, 1, 2])
def test_a_deleted_outbox_is_delivered_from_the_checkpoints_copy_once(tmp_path, written):
    alerts, copy = tmp_path / "alerts.json", [line.decode() for line in OWED]
    alerts.write_bytes(b"".join(OWED[:written]))
    Outbox(tmp_path, "saved", copy).deliver(alerts)
    assert alerts.read_bytes() == b"".join(OWED)
    alerts.unlink()  # As a shipper may.
    assert Outbox(tmp_path, "saved", copy).lines == []
    assert Outbox(tmp_path, "later", copy).lines == OWED
