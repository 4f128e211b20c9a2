import gzip

import pytest

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.model.classes import CLASS_INDEX
from fedids.sidecar.model.session import Model
from fedids.training.bundle import captures
from support import records
from support.kdd import kdd_cells, kdd_text
from support.programs import run

HEADER = "name,class,attackers,victims,repository\n"


@pytest.fixture
def folder(tmp_path):
    attack = [*records.scan(0, ports=60), records.flow(1, "10.0.0.5", "10.0.0.66"), records.flow(2)]
    (tmp_path / "scan.eve.json.gz").write_bytes(gzip.compress(records.lines(attack)))
    (tmp_path / "office.eve.json").write_bytes(records.lines([records.flow(n) for n in range(30)]))
    (tmp_path / "list.csv").write_text(
        HEADER + "scan,portsweep,10.0.0.66,*,a/lab\noffice,normal,,,b/office\n"
    )
    (tmp_path / "KDDTrain+.txt").write_text(kdd_text(kdd_cells()))
    return tmp_path


def rebuild(folder, *options):
    paths = ("--kdd", folder, "--captures", folder, "--list", folder / "list.csv")
    return run("fedids-train", "rebuild", *paths, "--scenes", 4, "--rounds", 1, *options)


def test_only_the_attackers_own_flows_are_labelled(folder):
    tags = captures.labelled_flows(folder, captures.read_list(folder / "list.csv")[0])["label"].tolist()
    assert sorted(tags) == [captures.UNLABELLED] * 2 + [CLASS_INDEX["portsweep"]] * 60


def test_rebuild_is_repeatable_and_each_fold_leaves_its_repository_out(folder):
    for done in (
        rebuild(folder, "--out", folder / "one.onnx", "--folds", folder / "folds"),
        rebuild(folder, "--out", folder / "two.onnx"),
    ):
        assert done.returncode == 0, done.stderr
    assert (folder / "one.onnx").read_bytes() == (folder / "two.onnx").read_bytes()
    made = [Model(path).info.provenance for path in [folder / "one.onnx", *sorted(folder.glob("folds/*"))]]
    assert [(p["captures"], p["left_out"]) for p in made] == [(2, []), (1, ["a/lab"]), (1, ["b/office"])]


def test_a_missing_capture_is_named_before_any_training(folder):
    (folder / "office.eve.json").unlink()
    done = rebuild(folder, "--out", folder / "model.onnx")
    assert done.returncode == 2 and "has no office.eve.json" in done.stderr


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("name,class\nscan,portsweep\n", "lacks attackers, victims, repository"),
        (HEADER + "scan,probing,10.0.0.66,*,a/lab\n", "line 2: the class 'probing'"),
        (HEADER + "scan,portsweep,10.0.0,*,a/lab\n", "line 2: '10.0.0' is not an address"),
        (HEADER + "scan,portsweep,*,*,a/lab\n", "line 2: an attack needs"),
    ],
)
def test_a_faulty_list_is_refused_with_its_line(tmp_path, text, complaint):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(InputError, match=complaint):
        captures.read_list(tmp_path / "list.csv")
