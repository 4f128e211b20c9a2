"""Labels that would silently take in all of a site's traffic."""

import pytest

from support.programs import run


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["unsure"], "would cover every flow"), (["clean", "--until", "2999-01-01Z"], "is in the future")],
)
def test_a_label_for_everything_to_come_is_refused(tmp_path, arguments, message):
    done = run("fedids-train", "label", *arguments, "--dir", tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True)
    assert not (tmp_path / "labels.csv").exists()
