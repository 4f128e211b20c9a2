"""What to tell someone whose file gives no flows."""

import re
from pathlib import Path

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.eve.decoder import Decoder

ENABLE_FLOWS = (
    "In suricata.yaml, under outputs > eve-log, set `enabled: yes` and add `- flow` to `types`; "
    "then restart Suricata and use its eve.json."
)

_CUT_LINES = (
    "If they came through syslog, it has truncated them: raise its limit on a line "
    "(rsyslog: $MaxMessageSize 64k), or have Suricata write a file (`filetype: regular`)."
)

_WRONG_KINDS = {
    rb"PK\x03\x04": "{name} is compressed with zip; unpack it into a pipe: unzip -p FILE | fedids scan -",
    rb".{257}ustar[\0 ]": "{name} is a tar archive; unpack it (tar -xf FILE), and name the logs in it",
    rb"\xff\xfe|\xfe\xff|[{\[]\0.\0|\0[{\[]\0.": "{name} is UTF-16; convert it: iconv -f UTF-16 -t UTF-8",
    rb"[^\n{]*\[\*\*\] \[\d+:\d+:\d+\]": "{name} is a fast.log, which has no flow records. " + ENABLE_FLOWS,
}


def refuse_address(path: Path) -> None:
    """Suricata can also send its records to a socket or a server."""
    to_a_file = "In suricata.yaml, add an eve-log output with `filetype: regular`, and name its file."
    if scheme := re.match(r"([a-z][a-z0-9+]+):/", str(path)) if not path.exists() else None:
        raise InputError(f"{scheme[1]}:// is an address, and fedids reads only files. {to_a_file}")
    if path.is_socket():
        raise InputError(f"{path} is a socket, and fedids reads only files. {to_a_file}")


def refuse_wrong_kind(name: str, head: bytes) -> None:
    for pattern, message in _WRONG_KINDS.items():
        if re.match(pattern, head[:1024], re.DOTALL):
            raise InputError(message.format(name=name))


def why_no_flows(name: str, decoder: Decoder) -> str:
    if decoder.cut_lines > 1:  # Flow records are among the longest, so others may have come through.
        return f"no whole flow record in {name}, and {decoder.cut_lines:,} lines are cut short. {_CUT_LINES}"
    if decoder.bad_lines and not decoder.other_types:
        first = f" (the first: {decoder.first_bad.reason})" if decoder.first_bad else ""
        return f"no flow records in {name}, and no line that fedids can read as Suricata's eve.json{first}"
    if "netflow" in decoder.other_types:
        cause = ", only `netflow` ones, which show one direction each."
    elif decoder.other_types:
        cause = f", only: {', '.join(kind for kind, _ in decoder.other_types.most_common(5))}."
    else:
        cause = ", which is empty. A flow is logged about a minute after it ends. If none ever is:"
    return f"no flow records in {name}{cause} {ENABLE_FLOWS}"
