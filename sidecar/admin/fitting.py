"""Fitting a file's text to this host. Each fit also corrects a file that an administrator has edited."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from fedids.sidecar.admin.suricata_config import Settings, flow_log, socket_path
from fedids.sidecar.admin.timeouts import with_short_timeouts, without_short_timeouts
from fedids.sidecar.base.addresses import Network

_DATASET = re.compile(r"dataset: *isset, *(fedids-\w+-v[46]), *(type \w+)[^;]*;(?!.*\1-loaded)")


def fit_yaml(text: str, settings: Settings, blocking: bool, short_timeouts: bool) -> str:
    text = re.sub(r"^(unix-command\.enabled: +)(yes|true)\b", r"\1auto", text, flags=re.MULTILINE)
    if blocking and not re.search(r"^[^#\n]*fedids-block\.rules", text, re.MULTILINE):
        text = re.sub(r"^#(?=rule-files\.fedids-block:)", "", text, count=1, flags=re.MULTILINE)
    return with_short_timeouts(text, settings.get) if short_timeouts else without_short_timeouts(text)


def fit_rules(text: str) -> str:
    """Give each rule the dataset that shows it to be loaded."""
    return _DATASET.sub(r"\g<0> dataset:isnotset,\1-loaded,\2,hashsize 16,load /dev/null;", text)


def fit_home(text: str, networks: Sequence[Network]) -> str:
    """fedids.toml with `home` set, unless it is set already."""
    if not networks or re.search(
        r"""^\ufeff?[ \t]*["']?home["']?[ \t]*=""", text, re.MULTILINE | re.IGNORECASE
    ):
        return text
    lines = f"# From Suricata's HOME_NET:\nhome = [{', '.join(map(quoted_string, networks))}]"
    text, found = re.subn(
        r"^#home = .*$", lambda line: f"{line[0]}\n{lines}", text, count=1, flags=re.MULTILINE
    )
    return text if found else f"{text.rstrip()}\n\n{lines}\n"


def fit_paths(text: str, settings: Settings) -> str:
    """The shipped fedids.toml, with this Suricata's log and socket."""
    lines = text.split("\n")
    for key, path in {"eve": flow_log(settings), "socket": socket_path(settings)}.items():
        if path:
            lines = [
                f"{key} = {quoted_string(path)}" if line.startswith(f"{key} = ") else line for line in lines
            ]
    return "\n".join(lines)


def quoted_string(value: Path | Network) -> str:
    """A JSON string is also a string in TOML and in YAML."""
    return msgspec.json.encode(str(value)).decode()
