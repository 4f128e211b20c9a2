import gzip
import json
import socket
import struct

import pytest

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.eve import capture
from fedids.sidecar.eve.capture import capture_log
from fedids.sidecar.eve.logs import read_flows
from support.lab import ATTACKER, CLIENTS, SERVER, Suricata, events, running
from support.programs import BIN, need, run
from support.sidecar import wait_for

PORTS = list(range(1, 301))


def syn(port):
    """An Ethernet frame with no valid checksum, as in a capture made on the sender."""
    hosts = socket.inet_aton(ATTACKER) + socket.inet_aton(SERVER)
    ip = struct.pack("!BBHHHBBH", 0x45, 0, 40, port, 0, 64, 6, 0) + hosts
    return bytes(12) + b"\x08\0" + ip + struct.pack("!HHIIBBHHH", 40000, port, 1, 0, 0x50, 2, 1024, 0, 0)


def pcap(order="<", magic=0xA1B2C3D4, ports=PORTS):
    records = (struct.pack(f"{order}4I", 1_800_000_000, port, 54, 54) + syn(port) for port in ports)
    return struct.pack(f"{order}IHH4I", magic, 2, 4, 0, 0, 65535, 1) + b"".join(records)


def pcapng():
    def block(kind, body):
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    head = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)) + block(
        1, struct.pack("<HHI", 1, 0, 0)
    )
    packets = (struct.pack("<5I", 0, 419_095, port, 54, 54) + syn(port) + bytes(2) for port in PORTS)
    return head + b"".join(block(6, packet) for packet in packets)


FORMS = {
    "plain.pcap": pcap(),
    "-big endian %s.cap": pcap(">"),
    "nanoseconds": pcap(magic=0xA1B23C4D),
    "next.pcapng": pcapng(),
    "packed.pcap.gz": gzip.compress(pcap()),
    "packed.pcapng.gz": gzip.compress(pcapng()),
}


def saved(path, content):
    path.write_bytes(content)
    return path


@pytest.mark.live
@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_capture_gives_the_same_flows(tmp_path, chosen_suricata, name):
    path = saved(tmp_path / name, FORMS[name])
    assert sorted(port for flows in read_flows([path]) for port in flows["dest_port"]) == PORTS


@pytest.mark.live
def test_a_cut_off_capture_is_read_as_far_as_it_goes(tmp_path, chosen_suricata, messages):
    with capture_log(saved(tmp_path / "cut.pcap", pcap()[:-20]), "cut.pcap") as log:
        assert len(events(log, "flow")) == len(PORTS) - 1
    assert not log.parent.exists() and "only a part" in messages()


@pytest.mark.live
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pcap(ports=[]), "no whole packet"),
        (pcap()[:10], "truncated"),
        (pcap()[:20] + bytes([147, 0, 0, 0]) + pcap()[24:], "datalink type 147"),
        (gzip.compress(pcap())[:-30], "damaged gzip"),
    ],
    ids=["empty", "no header", "odd link", "cut gzip"],
)
def test_an_unusable_capture_names_the_cause(tmp_path, chosen_suricata, content, cause):
    done = run("fedids", "scan", saved(tmp_path / "bad.pcap", content))
    assert done.returncode == 2 and cause in done.stderr and "bad.pcap" in done.stderr


def test_without_suricata_a_capture_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "find_program", lambda name: None)
    with (
        pytest.raises(InputError, match="needs Suricata"),
        capture_log(saved(tmp_path / "a.pcap", pcap()), "a.pcap"),
    ):
        pass


@pytest.mark.live
def test_scanning_a_capture_leaves_a_live_suricata_untouched(lab):
    suricata = Suricata(lab).start()
    recording = lab.folder / "scan.pcap"
    tcpdump = [need("tcpdump"), "-n", "-U", "-i", "inside", "-c", "1000", "-w", "-"]
    with recording.open("wb") as file, running(lab.within("sensor", *tcpdump), stdout=file) as recorder:
        wait_for(lambda: lab.reaches_server(CLIENTS[0]) and recording.stat().st_size)
        lab.scan()
        recorder.wait(30)
    logs_before = sorted(lab.folder.iterdir())
    socket_before = suricata.socket.stat().st_ino

    # In a private view of the files, the live instance's yaml is the default one.
    as_installed = (
        'mount -t tmpfs tmpfs /run && mkdir /run/suricata && mount --bind "$1" /etc/suricata/suricata.yaml'
        ' && mount -t tmpfs tmpfs /var/log && "$2" scan "$3" && test "$(find /run /var/log ! -type d)" = ""'
    )
    done = lab.run(
        "sensor",
        "unshare",
        "--mount",
        "sh",
        "-c",
        as_installed,
        "sh",
        suricata.yaml,
        BIN / "fedids",
        recording,
    )

    assert {json.loads(line)["src_ip"] for line in done.stdout.splitlines()} == {ATTACKER}
    assert suricata.socket.stat().st_ino == socket_before and suricata.ask("uptime").ok
    assert sorted(lab.folder.iterdir()) == logs_before
    assert all("in_iface" in flow for flow in events(suricata.eve, "flow"))
