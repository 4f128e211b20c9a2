"""After one typing slip, an allow-list is the same, or narrower, or refused with the line's number."""

from contextlib import suppress
from random import Random

import pytest

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.detect.allow_entry import parse_text
from fedids.sidecar.detect.allowlist import AllowList, read_entries
from support import slips

VALUES = {
    "source": ("10.7.7.7", "10.0.8.0/24", "fd00::5"),
    "destination": ("10.1.0.0/16", "192.0.2.80"),
    "port": ("22", "80,443", "8000-8100"),
    "family": ("probe", "r2l"),
}
LINES = "10.7.7.7 probe  # Nessus\n10.0.0.7 to 10.1.0.0/16 port 22\nto fd00::80 port 80,8000-8100 dos\n"


def is_within(entry, meant):
    return all(not wide or (own and set(own) <= set(wide)) for own, wide in zip(entry, meant, strict=True))


def entries(tmp_path, text):
    (tmp_path / "allow").write_text(text)
    return read_entries(tmp_path / "allow")


@pytest.mark.parametrize("seed", range(6))
def test_no_slip_in_a_table_widens_or_drops_an_entry(tmp_path, seed):
    random, rows = Random(seed), []
    for _ in range(3):
        filled = random.sample(list(VALUES), random.randint(1, 4))
        rows.append({name: random.choice(VALUES[name]) if name in filled else "" for name in VALUES})
    text, separator = slips.table(random, rows)
    slipped = slips.all_slips(text, separator)
    assert slips.harmful(tmp_path / "allow", read_entries, text, slipped, is_within) == []


def test_no_slip_in_lines_of_words_widens_or_drops_an_entry(tmp_path):
    slipped = [text for text in slips.stray_marks(LINES) if not text.lstrip().startswith("#")]
    slipped += [*slips.quote_slips(LINES), LINES.replace("22\n", "22 ")]
    assert slips.harmful(tmp_path / "allow", read_entries, LINES, slipped, is_within) == []


@pytest.mark.parametrize("line", LINES.splitlines())
def test_no_stray_mark_widens_an_option(line):
    for text in slips.stray_marks(line):
        with suppress(ValueError):
            assert is_within(parse_text(text), parse_text(line)), text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("probe #4711 10.7.7.7", "a # hides the condition"),
        ("10.0.0.5 port 22, 10.0.0.6 port 23", "two entries"),
        ("10.0.0.5 to 10.1.0.1\n10.0.0.6 to 10.1.0.2", "two entries"),
        ("from  to 10.0.0.5", "'from' has no value"),
        ("10.0.0.5 port  probe", "'port' has no value"),
        ("", "would allow everything"),
    ],
)
def test_an_option_that_would_allow_too_much_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        AllowList.parse([text])


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ('family,note,source\nprobe,"Nessus, ticket #4711",10.7.7.7', ["10.7.7.7 probe"]),
        ("source,note,port\n10.0.0.5,ticket #7,22\n10.0.0.6,no port", ["10.0.0.5 port 22", "10.0.0.6"]),
        ('note,source\n"#4711",10.0.0.5\n# old,10.0.0.6\n##7,10.0.0.7', ["10.0.0.5"]),
        ('source,note,port\n10.0.0.5,"two\nlines, too",22', ["10.0.0.5 port 22"]),
        ('note,source\n"two\nlines",10.0.0.5', ["10.0.0.5"]),
        ('"Source\nIP",port\n"10.0.0.5\n10.0.0.6",22', ["10.0.0.5 10.0.0.6 port 22"]),
        (
            "source,port\n10.0.0.5 # weekly, on Mondays\n#10.0.0.6,22\nto 10.0.0.7",
            ["10.0.0.5", "to 10.0.0.7"],
        ),
        ("source,note\n10.0.0.5,scanner # ports 21, 22", ["10.0.0.5"]),
        ("note,source,port\nticket 4711,10.0.0.5", ["10.0.0.5"]),
        ("source,note,port,family\n10.0.0.5,old,,dos,", ["10.0.0.5 dos"]),
        ("source,port,ticket\n10.0.0.5,,4711", ["10.0.0.5"]),
        (",source\n0,10.0.0.5\n1,10.0.0.6", ["10.0.0.5", "10.0.0.6"]),
        ("source,port\n10.0.0.5,22\nport;to\n23;10.0.0.6", ["10.0.0.5 port 22", "to 10.0.0.6 port 23"]),
        ("port 53\nsource,port\n10.0.0.5,22", ["port 53", "10.0.0.5 port 22"]),
        ('# source, port\n10.0.0.5, 22 #4711\n"10.0.0.6 port 1,2"', ["10.0.0.5 22", "10.0.0.6 port 1,2"]),
    ],
)
def test_what_only_looks_like_a_slip_is_read(tmp_path, text, meant):
    assert entries(tmp_path, text) == list(map(parse_text, meant))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("port,source\n22,#N/A", "spreadsheet's error"),
        ("source,port\n10.0.0.5,#REF!", "spreadsheet's error"),
        ("note,source\n#4711,10.0.0.5", "may begin a remark"),
        ("#,source,port\n1,10.0.0.5,22", "headings in the comment"),
        ("family,source,note\nprobe,,10.7.7.7", "could be the source"),
        ("source,port,note\n10.0.0.5,,22,", "could be the port"),
        ("source,destination,port\n10.0.0.5 10.0.0.6,22", "where an address belongs"),
        ("source,destination,port\n10.0.0.5;10.0.0.6,", "may hold the next"),
        ("source,note\n10.0.0.5,10.0.0.6,", "an address in the remark"),
        ("note,source,destination\nold10.0.0.5,10.0.0.6", "may hold the next"),
        ("note,source,destination\nold,10.0.0.6\nnew,,10.0.0.7", "in the wrong column"),
        ("note,source,destination\nold,,10.0.0.6,", "a separator too many"),
        ("# first\nsource,port,destination,port", "two 'port' columns"),
    ],
)
def test_a_row_that_could_mean_two_things_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        entries(tmp_path, text)


def test_a_row_whose_address_may_have_been_deleted_is_pointed_out(tmp_path, messages):
    assert len(entries(tmp_path, "source,port,note\nany,53,DNS\n,22,the scanner\n,,the printer")) == 2
    assert "line 3: no address" in messages() and "line 4: only a remark" in messages()


def test_a_row_that_stops_before_its_address_is_pointed_out(tmp_path, messages):
    entries(tmp_path, "port,note,source\n22,the scanner")
    assert "line 2: no address" in messages()
