from contextlib import suppress
from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.model.classes import CLASSES
from fedids.training.commands import label as label_command
from fedids.training.labels.kinds import KINDS, kind_name, parse_kind
from fedids.training.labels.labels_file import add_labels, read_labels
from fedids.training.labels.signatures import SHIPPED_MAP, SILENT, Alert, Alerts, read_map
from support import records

CLEAN = """label,source,destination,port,from,until,incident,note
password-guessing,203.0.113.9,,22,2026-03-14T08:00Z,2026-03-14T09:00Z,,
clean,,2001:db8::/64,,,,,backups
"""


def read(tmp_path, text):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    return [label._replace(line=0) for label in read_labels(tmp_path / "labels.csv")]


def test_a_row_is_read_into_its_parts(tmp_path):
    guessing, backups = read(tmp_path, CLEAN)
    assert (CLASSES[guessing.kind].name, guessing.port) == ("guess_passwd", 22)
    assert (guessing.source, guessing.destination) == (ip_network("203.0.113.9"), None)
    assert (guessing.first, guessing.last) == (1_773_475_200_000_000, 1_773_478_859_999_999)
    assert (CLASSES[backups.kind].name, backups.destination) == ("normal", ip_network("2001:db8::/64"))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n") + ";;;;;;;\r\n",
        "Our labels,,\n\n"
        + CLEAN.replace(",22,", ",22.0,").replace("password-guessing", "Password guessing"),
        CLEAN.replace(",", "\t").upper(),
        "Until,From,Port,Dest IP,Attacker,Label\n"
        '2026-03-14 10:00 +01:00,"14 March 2026, 8:00 UTC",22,any,203.0.113.9,r2l\n'
        ",,,2001:0DB8::/64,*,normal # backups\n",
    ],
)
def test_a_spreadsheets_file_reads_the_same_and_can_be_added_to(tmp_path, text):
    expected = read(tmp_path, CLEAN + "udp-flood,,10.0.0.7\n")
    assert read(tmp_path, text.rstrip()) == expected[:2]
    add_labels(tmp_path / "labels.csv", [{"label": "udp-flood", "destination": "10.0.0.7"}])
    content = (tmp_path / "labels.csv").read_bytes().decode()
    assert content.startswith(text.rstrip())
    assert read(tmp_path, content) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("source", "sorce", "line 1: the heading 'sorce' is unknown"),
        (CLEAN, "", "is empty"),
        (CLEAN, "label,source,port\nclean,10.0.0.1 # ticket 7,22", "hides the later cell '22'"),
        ("port,from", "port,port", "two 'port' columns"),
        (CLEAN.splitlines()[0], "", "needs these headings"),
        ("T08:00Z", " 08:00", "line 2: .* has no time zone"),
        ("T09:00Z", "T07:00Z", "line 2: the period ends"),
        ("113.9", "113.9/24", "write 203.0.113.9 for the host or"),
        ("203.0.113.9", "", "needs a source or a destination"),
        ("2001:db8::/64", "0.0.0.0/0", "line 3: 'clean' needs a host or an end"),
        ("clean,,2001:db8::/64", "unsure,any,", "line 3: 'unsure' needs a host, a port or a period"),
        ("2001:db8::/64,,,", ",,,2999-01-01Z", "line 3: '2999-01-01Z' is in the future"),
        (",,,,,backups", ",,,,backups", "line 3: 'backups' stands under 'incident'"),
        (",,,,,backups", ",,,,2026-03-14Z,", "line 3: the time .* stands under 'incident'"),
        ("label,source", "clen,10.0.0.1\nlabel,source", "line 1: the table needs these headings"),
        (",22,", ",8.080,", "not a port"),
        ("clean", "fine", "line 3: 'fine' is not a label"),
        ("backups", "backups,nightly", "more cells than there are headings"),
        ("backups\n", "\n" + "clean,10.0.0.1\n" * 5000, "limit of 5,000 rows"),
    ],
    ids=lambda text: text[:20],
)
def test_a_fault_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, CLEAN.replace(old, new))


def test_a_later_verdict_replaces_only_the_rows_that_it_takes_in(tmp_path):
    rows = "label,destination,incident\nudp-flood,10.0.0.1,a1\nudp-flood,10.0.0.2,a1\nclean,10.0.0.2,a1\n"
    in_force = [(kind_name(label.kind), str(label.destination[0])) for label in read(tmp_path, rows)]
    assert in_force == [("udp-flood", "10.0.0.1"), ("clean", "10.0.0.2")]


def test_a_row_that_would_make_the_file_unreadable_is_not_added(tmp_path):
    read(tmp_path, CLEAN)
    with pytest.raises(InputError, match=r"no label was added.*longer than the limit"):
        add_labels(tmp_path / "labels.csv", [{"label": "unsure", "port": "22", "note": "x" * 1001}])
    assert (tmp_path / "labels.csv").read_text() == CLEAN


@given(note=st.text(max_size=60) | st.sampled_from(["=1+1", "a;b;c", '"', "#1\nclean,10.0.0.0/8", "@x"]))
def test_a_note_stays_a_note(tmp_path_factory, note):
    path = tmp_path_factory.mktemp("note") / "labels.csv"
    for _ in range(2):
        add_labels(path, [{"label": "unsure", "port": "22", "note": note}])
    assert [kind_name(label.kind) for label in read_labels(path)] == ["unsure", "unsure"]
    assert (
        not path.read_text()
        .splitlines()[1]
        .removeprefix("unsure,,,22,,,,")
        .lstrip('"')
        .startswith((*"=+-@",))
    )


@given(place=st.integers(0, len(CLEAN)), length=st.integers(0, 9), junk=st.binary(max_size=6))
def test_no_damage_gives_a_traceback(tmp_path_factory, place, length, junk):
    path = tmp_path_factory.mktemp("damage") / "typed.csv"
    for reader, clean in (
        (read_labels, CLEAN.encode()),
        (read_map, b"label,signature\n" + b"dos,1-9\n" * 20),
    ):
        path.write_bytes(clean[:place] + junk + clean[place + length :])
        with suppress(InputError):
            assert len(reader(path)) <= clean.count(b"\n") + len(junk)


def test_whatever_an_alert_says_is_a_kind_that_the_help_lists():
    for index, flow_class in enumerate(CLASSES):
        assert CLASSES[parse_kind(flow_class.label)].label == flow_class.label
        assert kind_name(index) in KINDS
    assert all(kind in label_command.__doc__ for kind in KINDS)


def meaning(rules, *alerts):
    flows, notes = records.columns([records.flow(), records.flow()]), Alerts(rules)
    for signature_id, message, category in alerts:
        notes.note(int(flows["flow_id"][1]), Alert(signature_id, message, category))
    other, kind = notes.kinds(flows)
    assert other == SILENT
    return "ignore" if kind == SILENT else kind_name(kind)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("ET SCAN NMAP -sS window 2048", "port-scan"),
        ("ET SCAN Potential FTP Brute-Force attempt response", "password-guessing"),
        ("ET DOS Possible Memcached DDoS Amplification Inbound", "reflected-flood"),
        ("ET SCAN Suspicious inbound to MSSQL port 1433", "unsure"),
        ("ET EXPLOIT Netgear DGN Remote Command Execution", "unsure"),
        ("ET POLICY curl User-Agent Outbound", "ignore"),
    ],
)
def test_the_shipped_map(message, expected):
    assert meaning(read_map(SHIPPED_MAP), (2_000_001, message, "Misc activity")) == expected


def test_an_edited_map_cannot_make_own_informational_or_stream_signatures_label(tmp_path):
    (tmp_path / "map.csv").write_text("SID;Category;Label\n7-9;;syn-flood\n[x]*;a*;udp-flood\n*;;port-scan\n")
    rules = read_map(tmp_path / "map.csv")
    assert meaning(rules, (9, "any", "")) == "syn-flood"
    assert meaning(rules, (10, "[X] y", "Attack")) == "udp-flood"
    assert meaning(rules, (10, "[X] y", "Other")) == "port-scan"
    assert meaning(rules, (9_100_100, "fedids: probe", "")) == "unsure"
    assert meaning(rules, (9_100_100, "fedids: probe", ""), (8, "any", "")) == "syn-flood"
    assert meaning(rules, (2_210_045, "SURICATA STREAM Packet with invalid ack", "")) == "ignore"
    assert (
        meaning(rules, (2_031_502, "ET INFO Request to Hidden Environment File", "Misc Attack")) == "ignore"
    )


@pytest.mark.parametrize("row", ["clean,5", "dos,", 'dos,"2,001,219"', "dos,2.00E+06", "dos,9-7"])
def test_a_faulty_rule_is_refused(tmp_path, row):
    (tmp_path / "map.csv").write_text(f"label,signature\n{row}\n")
    with pytest.raises(InputError, match="line 2"):
        read_map(tmp_path / "map.csv")
