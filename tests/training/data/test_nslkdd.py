import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.features.schema import COLUMNS, VECTOR
from fedids.sidecar.model.classes import CLASSES
from fedids.training.data import nslkdd
from support.kdd import kdd_cells, kdd_text

CELLS = kdd_cells()
CLEAN = kdd_text(CELLS)
HEADER = [*COLUMNS, "label", "difficulty"]
ARFF = "% a comment\n@relation 'KDD'\n" + "".join(f"@attribute '{name}' real\n" for name in HEADER[:-1])
ARFF = ARFF.replace("'protocol_type' real", "'protocol_type' {'tcp','udp', 'icmp'}") + "@data\n"

FORMS = {
    "CR only": kdd_text(CELLS, end="\r"),
    "BOM and CRLF": "\ufeff" + kdd_text(CELLS, end="\r\n"),
    "named header": kdd_text([HEADER, *CELLS]),
    "numbered header": kdd_text([[str(n) for n in range(43)], *CELLS]),
    "title and blank rows": "NSL-KDD\n\n" + kdd_text([HEADER, *CELLS]) + ",,,\n",
    "two files joined": kdd_text([HEADER, *CELLS[:5], HEADER, *CELLS[5:]]),
    "no difficulty": kdd_text(row[:-1] for row in CELLS),
    "KDD'99 dots": kdd_text((row[:-1] for row in CELLS), end=".\n"),
    "columns reversed": kdd_text(row[::-1] for row in [HEADER, *CELLS]),
    "pandas index": kdd_text([["", *HEADER], *([str(n), *row] for n, row in enumerate(CELLS))]),
    "decimal commas": kdd_text(CELLS, ";").replace(".", ","),
    "tabs and quotes": kdd_text(([f'"{cell}"' for cell in row] for row in CELLS), "\t"),
    "ARFF": ARFF + kdd_text(row[:-1] for row in CELLS),
}


def read(folder, text):
    path = folder / "rows.txt"
    path.write_bytes(text.encode())
    return nslkdd.read(path)


def test_each_value_lands_in_its_column_and_difficulty_nowhere(tmp_path):
    row = kdd_cells(("neptune",))[0]
    row[COLUMNS.index("dst_host_count")] = "255"
    rows = read(tmp_path, kdd_text([row])).rows
    assert {name: round(float(v), 2) for name, v in zip(VECTOR, rows.vector[0], strict=True) if v} == {
        "count": 200,
        "serror_rate": 1,
        "same_srv_rate": 0.05,
        "dst_host_count": 255,
        "protocol_type=tcp": 1,
        "service=private": 1,
        "flag=S0": 1,
    }
    assert rows.counts() == {"neptune": 1}


@pytest.mark.parametrize("form", FORMS)
def test_forms_that_people_keep_read_like_the_clean_file(tmp_path, form):
    clean, other = read(tmp_path, CLEAN), read(tmp_path, FORMS[form])
    assert np.array_equal(other.rows.vector, clean.rows.vector)
    assert other.types.tolist() == [row[41] for row in CELLS]


def test_gzip_is_read_and_a_cut_off_one_refused(tmp_path):
    path, packed = tmp_path / "rows.txt.gz", gzip.compress(CLEAN.encode())
    path.write_bytes(packed)
    assert len(nslkdd.read(path).rows) == len(CELLS)
    path.write_bytes(packed[:-20])
    with pytest.raises(InputError, match="cannot read"):
        nslkdd.read(path)


def test_attacks_that_training_lacks_count_by_family(tmp_path):
    kdd = read(tmp_path, kdd_text(kdd_cells(("saint", "normal"), repeat=1)))
    assert [CLASSES[label].family for label in kdd.rows.labels] == ["probe", "normal"]
    assert kdd.novel.tolist() == [True, False]
    assert len(nslkdd.STAND_INS) == 17


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no NSL-KDD rows"),
        (CLEAN.replace("neptune", "anomaly"), "line 3.*does not name the attack"),
        (CLEAN.replace("telnet", "telnot"), "line 5: service is 'telnot'"),
        (CLEAN.replace("5000", "5.000"), "thousands"),
        (CLEAN.replace("0.95", "95"), "not a rate"),
        (CLEAN.replace("300", "nan"), "src_bytes is 'nan'"),
        (CLEAN.replace("tcp", "tpc", 1), "line 1: protocol_type"),
        (CLEAN[:-30], "line 20 has"),
        (kdd_text(row[1:] for row in [HEADER, *CELLS]), "header lacks duration"),
        (kdd_text(row[:41] for row in CELLS), "41 columns"),
        ("x" * 20_000, "limit"),
    ],
    ids=lambda value: value[:25],
)
def test_what_would_be_a_guess_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@given(st.integers(0, len(CLEAN)), st.integers(0, 50), st.binary(max_size=8), st.sampled_from(list(FORMS)))
def test_damage_gives_usable_rows_or_a_message(tmp_path_factory, at, cut, junk, form):
    path, content = tmp_path_factory.getbasetemp() / "damaged.csv", FORMS[form].encode()
    path.write_bytes(content[:at] + junk + content[at + cut :])
    try:
        rows = nslkdd.read(path).rows
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert np.isfinite(rows.vector).all() and (rows.vector >= 0).all()


def test_the_whole_set_is_chosen_before_subsets_and_arff(tmp_path):
    for name in (
        "KDDTrain+.arff",
        "KDDTrain+_20Percent.txt",
        "KDDTrain+.txt.gz",
        "KDDTest-21.txt",
        "KDDTest+.csv",
    ):
        (tmp_path / name).touch()
    assert nslkdd.find(tmp_path, "train").name == "KDDTrain+.txt.gz"
    assert nslkdd.find(tmp_path, "test").name == "KDDTest+.csv"
