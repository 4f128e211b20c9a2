"""Find incidents in Suricata logs or packet captures.

Prints one EVE alert a line or, on a terminal, a table. It opens no socket and blocks nobody.
"""

import argparse
import sys
from pathlib import Path

import fedids.sidecar
from fedids.sidecar.errors import InputError
from fedids.sidecar.terminal import counted, say

SAMPLE = Path(fedids.sidecar.__file__).with_name("sample.eve.json.gz")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="eve.json or pcap, gzipped or not; - is stdin")
    add("--sample", action="store_true", help="scan the sample log that comes with fedids")
    add("--model", type=Path, metavar="FILE", help="an ONNX model instead of the bundled one")
    add("--sensitivity", type=float, default=0.5, metavar="0..1", help="higher finds more (default: 0.5)")
    add("--allow", action="append", default=[], metavar="ENTRY", help="an allow-list entry; may be repeated")
    add("--allow-file", type=Path, metavar="FILE", help="an allow-list")
    add("--format", choices=["json", "table"], help="default: table on a terminal, else json")
    add("--workers", type=int, default=1, metavar="N", help="inference threads (default: 1)")


def main(args: argparse.Namespace) -> None:
    from msgspec.structs import replace

    from fedids.sidecar.detection import alert_record
    from fedids.sidecar.detection.allowlist import AllowList
    from fedids.sidecar.detection.detector import Detector
    from fedids.sidecar.detection.model import Model
    from fedids.sidecar.eve.decoder import Decoder
    from fedids.sidecar.eve.logs import read_logs
    from fedids.sidecar.memory import release_startup_code

    _check(args)
    allow = AllowList.parse(args.allow) + (
        AllowList.read(args.allow_file) if args.allow_file else AllowList()
    )
    detector, decoder = Detector(Model(args.model, args.workers), args.sensitivity, allow), Decoder()
    release_startup_code()
    incidents, suppressed = [], 0
    for flows in read_logs([*args.files, *[SAMPLE] * args.sample], decoder):
        outcome = detector.process(flows)
        incidents += outcome.closed
        suppressed += outcome.suppressed
    incidents += detector.open_incidents()
    incidents = [
        replace(i, update=0) for i in sorted(incidents, key=lambda i: (i.first, i.family, i.flow_id))
    ]

    if (args.format or ("table" if sys.stdout.isatty() else "json")) == "json":
        sys.stdout.buffer.writelines(map(alert_record.to_line, incidents))
    elif incidents:
        print(alert_record.table(incidents))
    sys.stdout.flush()
    summary = [f"{counted(len(incidents), 'incident')} in {counted(decoder.flows, 'flow')}"]
    if suppressed:
        summary.append(f"{counted(suppressed, 'flagged flow')} on the allow-list")
    if decoder.bad_lines:
        summary.append(f"{counted(decoder.bad_lines, 'unreadable line')} skipped")
    say("; ".join(summary))


def _check(args: argparse.Namespace) -> None:
    if not args.files and not args.sample:
        raise InputError("name a log, such as /var/log/suricata/eve.json, or try --sample")
    if not 0 <= args.sensitivity <= 1:
        raise InputError(f"--sensitivity is {args.sensitivity}; it must be from 0 to 1")
    if not 1 <= args.workers <= 64:
        raise InputError(f"--workers is {args.workers}; it must be from 1 to 64")
