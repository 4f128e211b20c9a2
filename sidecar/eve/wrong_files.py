"""What to tell someone whose file gives no flows."""

import re

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.eve.decoder import Decoder

ENABLE_FLOWS = (
    "In suricata.yaml, under outputs > eve-log, set `enabled: yes` and add `- flow` to `types`; "
    "then restart Suricata and use its eve.json."
)

_UNPACK = "{name} is compressed with %s; unpack it into a pipe: %s FILE | fedids scan -"
_WRONG_KINDS = {
    rb"BZh[1-9]1AY": _UNPACK % ("bzip2", "bzcat"),
    rb"\xfd7zXZ": _UNPACK % ("xz", "xzcat"),
    rb"\x28\xb5\x2f\xfd": _UNPACK % ("zstd", "zstdcat"),
    rb"PK\x03\x04": _UNPACK % ("zip", "unzip -p"),
    rb".{257}ustar[\0 ]": "{name} is a tar archive; unpack it (tar -xf FILE), and name the logs in it",
    rb"\xff\xfe|\xfe\xff|[{\[]\0.\0|\0[{\[]\0.": "{name} is UTF-16; convert it: iconv -f UTF-16 -t UTF-8",
    rb"[^\n{]*\[\*\*\] \[\d+:\d+:\d+\]": "{name} is a fast.log, which has no flow records. " + ENABLE_FLOWS,
}


def refuse_wrong_kind(name: str, head: bytes) -> None:
    for pattern, message in _WRONG_KINDS.items():
        if re.match(pattern, head[:1024], re.DOTALL):
            raise InputError(message.format(name=name))


def why_no_flows(name: str, decoder: Decoder) -> str:
    if "netflow" in decoder.other_types:
        cause = ", only `netflow` ones, which show one direction each."
    elif decoder.other_types:
        cause = f", only: {', '.join(kind for kind, _ in decoder.other_types.most_common(5))}."
    elif decoder.bad_lines:
        cause = ", and nothing else that fedids can read as Suricata's eve.json."
    else:
        cause = ", which is empty. A flow is logged about a minute after it ends. If none ever is:"
    return f"no flow records in {name}{cause} {ENABLE_FLOWS}"
