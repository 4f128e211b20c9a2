"""Find incidents in Suricata logs or packet captures.

Prints one EVE alert a line or, on a terminal, a table. It opens no socket and blocks nobody.
"""

import argparse
import logging
import sys
from pathlib import Path

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.text import counted

log = logging.getLogger(__name__)

_HELD_BACK = (
    ("allowed_flows", "flagged flow", "on the allow-list"),
    ("duplicate_flows", "flow", "seen twice and counted once"),
    ("tunnel_flows", "outer flow", "of tunnels not judged"),
    ("forgotten_flows", "flagged flow", "dropped for lack of room"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="eve.json or pcap, compressed or not; - is stdin")
    add("--sample", action="store_true", help="scan the sample log that comes with fedids")
    add("--model", type=Path, metavar="FILE", help="an ONNX model instead of the bundled one")
    add("--sensitivity", type=float, default=0.5, metavar="0..1", help="higher finds more (default: 0.5)")
    add(
        "--home",
        action="append",
        default=[],
        metavar="NETWORK",
        help="the site's public addresses; repeatable",
    )
    add("--allow", action="append", default=[], metavar="ENTRY", help="an allow-list entry; may be repeated")
    add("--allow-file", type=Path, metavar="FILE", help="an allow-list")
    add("--format", choices=["json", "table"], help="default: table on a terminal, else json")
    add("--workers", type=int, default=1, metavar="N", help="inference threads (default: 1)")


def main(args: argparse.Namespace) -> None:
    from fedids.sidecar.detect.allowlist import AllowList
    from fedids.sidecar.detect.detector import Settings
    from fedids.sidecar.detect.pipeline import Pipeline
    from fedids.sidecar.eve.home import Home, parse_home
    from fedids.sidecar.eve.logs import SAMPLE, read_logs
    from fedids.sidecar.model.session import Model
    from fedids.sidecar.outputs import alert_record

    _check(args)
    allow = AllowList.parse(args.allow) + (
        AllowList.read(args.allow_file) if args.allow_file else AllowList()
    )
    home = Home(parse_home(args.home))
    pipeline = Pipeline(Settings(Model(args.model, args.workers), args.sensitivity, allow, home))
    decoder = pipeline.new_decoder()
    batches = read_logs([*args.files, *[SAMPLE] * args.sample], decoder, by_folder=True)
    incidents, counts = pipeline.scan(batches)

    if (args.format or ("table" if sys.stdout.isatty() else "json")) == "json":
        sys.stdout.buffer.writelines(map(alert_record.to_line, incidents))
    elif incidents:
        print(alert_record.incident_table(incidents))
    sys.stdout.flush()
    summary = [f"{counted(len(incidents), 'incident')} in {counted(decoder.flows, 'flow')}"]
    summary += [f"{counted(counts[name], noun)} {fate}" for name, noun, fate in _HELD_BACK if counts[name]]
    if decoder.bad_lines:
        summary.append(f"{counted(decoder.bad_lines, 'unreadable line')} skipped")
    log.info("; ".join(summary))


def _check(args: argparse.Namespace) -> None:
    if not args.files and not args.sample:
        raise InputError("name a log, such as /var/log/suricata/eve.json, or try --sample")
    if not 0 <= args.sensitivity <= 1:
        raise InputError(f"--sensitivity is {args.sensitivity}; it must be from 0 to 1")
    if not 1 <= args.workers <= 64:
        raise InputError(f"--workers is {args.workers}; it must be from 1 to 64")
