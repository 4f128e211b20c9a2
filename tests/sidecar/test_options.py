import pytest

from fedids.sidecar.base.dispatch import _parser
from support.programs import run


@pytest.mark.parametrize(
    "command",
    [
        "fedids run --check --alerts a --alerts b",
        "fedids scan --sample --sensitivity 0.5 --sens=1",
        "fedids model --state-dir a list --state-dir b",
    ],
)
def test_a_repeated_option_is_refused(command):
    done = run(*command.split())
    assert (done.returncode, "given twice" in done.stderr) == (2, True)


def test_repeats_that_drop_nothing_are_taken():
    parser = _parser("program", "")
    parser.add_argument("--host")
    parser.add_mutually_exclusive_group().add_argument("--data", nargs="+", default=["unused"])
    args = parser.parse_args(["--host", "a", "--data", "x", "y", "--host", "a", "--data", "z"])
    assert (args.host, args.data) == ("a", ["x", "y", "z"])
