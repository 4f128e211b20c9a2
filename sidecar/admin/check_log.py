"""Whether Suricata's log is one that the service can use."""

import os
import statistics
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from fedids.sidecar.admin.findings import Account, Finding, quoted
from fedids.sidecar.base.text import counted
from fedids.sidecar.eve.events import Time
from fedids.sidecar.eve.rotation import matching
from fedids.sidecar.eve.wrong_files import ENABLE_FLOWS

_TAIL_BYTES = 8 << 20
_STALE_SECONDS = 600
_LATE_SECONDS = 25  # The shipped timeouts give at most 16 s, and the stock ones at least 30 s.
_RECENT_FLOWS = 100
_IS_IT_RUNNING = "See `systemctl status suricata`, and that its af-packet interface carries traffic."


class _Flow(msgspec.Struct):
    end: Time
    state: str = ""
    reason: str = ""


class _Record(msgspec.Struct):
    timestamp: Time
    event_type: str
    flow: _Flow


def check_log(pattern: Path, account: Account) -> Iterator[Finding]:
    if os.path.exists(pattern.parent) and not all(account.may(right, pattern.parent) for right in ("r", "x")):
        yield _unreadable(pattern.parent, account)
        return
    logs = matching(pattern)
    if not logs:
        yield Finding("FAIL", "log", f"{pattern} does not exist", _where_is_it(pattern))
        return
    newest = logs[-1]
    if not account.may("r", newest):
        yield _unreadable(newest, account)
        return
    yield Finding("ok", "log", f"{account.name} can read {newest}")
    age = max(time.time() - newest.stat().st_mtime, 0)
    if age > _STALE_SECONDS:
        yield Finding("FAIL", "freshness", f"nothing was written for {age / 60:,.0f} minutes", _IS_IT_RUNNING)
    else:
        yield Finding("ok", "freshness", f"last written {age:.0f} s ago")
    # With `threaded`, flow records are in only some of the files.
    yield from _check_flows(next(filter(None, map(_last_flows, reversed(logs[-256:]))), []))


def _unreadable(path: Path, account: Account) -> Finding:
    fix = account.join_group_of(path) or f"setfacl -m u:{account.name}:rX {quoted(path)}"
    return Finding("FAIL", "log", f"{account.name} cannot read {path}", fix)


def _where_is_it(pattern: Path) -> str:
    similar = pattern.with_name(f"{pattern.stem}*{pattern.suffix}")
    if matching(similar):
        return f'Set eve = "{similar}" in fedids.toml.'
    return "Start Suricata, or set `eve` in fedids.toml to the eve-log file that suricata.yaml names."


def _last_flows(path: Path) -> list[_Record]:
    records = []
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        for line in file.read(_TAIL_BYTES).splitlines():
            with suppress(ValueError, RecursionError):
                records.append(msgspec.json.decode(line[line.index(b"{") :], type=_Record))
    return [record for record in records if record.event_type == "flow"]


def _check_flows(records: list[_Record]) -> Iterator[Finding]:
    if not records:
        fix = f"If Suricata has only just started, try again in a minute. {_IS_IT_RUNNING} {ENABLE_FLOWS}"
        yield Finding("FAIL", "flows", "the end of the log has no flow records", fix)
        return
    yield Finding("ok", "flows", f"{counted(len(records), 'flow record')} at the end of the log")
    delays = [
        (record.timestamp - record.flow.end).total_seconds()
        for record in records
        if record.flow.state in ("new", "closed") and record.flow.reason == "timeout"
    ]
    if not delays:
        yield Finding("warn", "delay", "no short flow has timed out yet", "Try again in a minute.")
        return
    delay = statistics.median(delays[-_RECENT_FLOWS:])
    text = f"short flows are logged {delay:.0f} s after they end"
    if delay > _LATE_SECONDS:
        fix = "fedids setup --install && systemctl restart suricata  (this shortens their timeouts)"
        yield Finding("warn", "delay", f"{text}, and alerts are that late", fix)
    else:
        yield Finding("ok", "delay", text)
