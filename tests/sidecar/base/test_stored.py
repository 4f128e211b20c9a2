import json
import os

import msgspec
import numpy as np
import pytest

from fedids.sidecar.base.arrays import Arrays, archive, by_name
from fedids.sidecar.base.stored import Damaged, Format, TooNew


class First(msgspec.Struct):
    host: str


class Third(msgspec.Struct):
    hosts: list[str]
    port: int


FIRST = Format(First)
THIRD = Format(
    Third, "remove it", migrations=(lambda old: {"hosts": [old["host"]]}, lambda old: old | {"port": 1})
)


def test_an_old_file_is_migrated_and_kept_before_it_is_replaced(tmp_path):
    path = tmp_path / "record.json"
    FIRST.save(path, First("a"))
    old = path.read_bytes()
    assert THIRD.load(path) == Third(["a"], 1) and os.listdir(tmp_path) == ["record.json"]
    for port in (2, 3):
        THIRD.save(path, Third(["a"], port))
    assert json.loads(path.read_bytes()) == {"format": 3, "hosts": ["a"], "port": 3}
    assert {file.name: file.read_bytes() for file in tmp_path.glob("*.bak")} == {"record.json.v1.bak": old}


def test_a_newer_file_is_neither_read_nor_replaced(tmp_path):
    THIRD.save(path := tmp_path / "record.json", Third([], 1))
    for use in (lambda: FIRST.load(path), lambda: FIRST.save(path, First("a"))):
        with pytest.raises(TooNew, match="format 3 is newer"):
            use()
    assert THIRD.load(path) == Third([], 1)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"[]",
        b"{}",
        b'{"format":"1"}',
        b'{"format":0}',
        b'{"format":1}',
        b'{"format":3,"hosts":7}',
        b"\xff",
        b"[" * 9999,
    ],
    ids=lambda content: repr(content[:25]),
)
def test_damage_is_named_with_its_remedy(tmp_path, content):
    (tmp_path / "record.json").write_bytes(content)
    with pytest.raises(Damaged, match=r"record.json is damaged \(.+\); remove it"):
        THIRD.load(tmp_path / "record.json")


def test_saving_over_an_archive_reads_its_version_and_none_of_its_arrays(tmp_path, monkeypatch):
    class Tables(msgspec.Struct):
        arrays: Arrays

    path, record = tmp_path / "tables.npz", Tables({"sums": np.ones(3)})
    first, second = (Format(Tables, encoding=archive("header"), migrations=m) for m in ((), (dict,)))
    first.save(path, record)
    old = path.read_bytes()
    monkeypatch.delattr(np, "load")
    second.save(path, record)
    assert (tmp_path / "tables.npz.v1.bak").read_bytes() == old
    with pytest.raises(TooNew):
        first.save(path, record)


def test_a_missing_file_is_no_damage(tmp_path):
    assert THIRD.load(tmp_path / "record.json") is None


def test_records_keep_their_fields_by_name():
    old = np.array([(1, (2, 3))], [("gone", "i4"), ("inner", [("b", "u1"), ("a", "u1")])])
    new = by_name(old, np.dtype([("inner", [("a", "i8"), ("added", "f4"), ("b", "u1")])]))
    assert new.tolist() == [((3, 0.0, 2),)]
