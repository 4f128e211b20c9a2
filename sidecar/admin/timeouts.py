"""Suricata's flow timeouts: the stock ones, and the short ones that a passive sensor may choose."""

import re
from typing import NamedTuple

from fedids.sidecar.admin.suricata_config import Lookup, is_on

OPT_IN = "fedids.short-timeouts"  # Suricata ignores this key, but reports it along with the others.


class Timeout(NamedTuple):
    stock: int
    short: int


# Suricata wants each emergency timeout to be shorter than the ordinary one.
TIMEOUTS = {
    "flow-timeouts.default.new": Timeout(30, 5),
    "flow-timeouts.tcp.new": Timeout(60, 5),
    "flow-timeouts.tcp.closed": Timeout(60, 5),
    "flow-timeouts.udp.new": Timeout(30, 5),
    "flow-timeouts.icmp.new": Timeout(30, 5),
    "flow-timeouts.default.emergency-new": Timeout(10, 2),
    "flow-timeouts.tcp.emergency-new": Timeout(5, 2),
    "flow-timeouts.tcp.emergency-closed": Timeout(10, 1),
    "flow-timeouts.udp.emergency-new": Timeout(10, 2),
    "flow-timeouts.icmp.emergency-new": Timeout(10, 2),
}


def opted_in(setting: Lookup) -> bool:
    return is_on(setting(OPT_IN))


def shorter_than_stock(setting: Lookup) -> dict[str, int]:
    found = {key: int(value) for key in TIMEOUTS if (value := setting(key)) and value.isdecimal()}
    return {key: seconds for key, seconds in found.items() if seconds < TIMEOUTS[key].stock}


def describe(timeouts: dict[str, int]) -> str:
    ordinary = {key: seconds for key, seconds in timeouts.items() if "emergency" not in key}
    return ", ".join(
        f"{key.partition('.')[2]} {seconds} s" for key, seconds in (ordinary or timeouts).items()
    )


def without_short_timeouts(text: str) -> str:
    """fedids.yaml, with each line that shortens a timeout made a comment."""
    for key in (OPT_IN, *shorter_than_stock(dotted_settings(text).get)):
        text = re.sub(rf"^(?={re.escape(key)} *:)", "#", text, flags=re.MULTILINE)
    return text


def with_short_timeouts(text: str, setting: Lookup) -> str:
    """fedids.yaml with the short timeouts, except those that it sets already or that would grow."""
    present, theirs = dotted_settings(text), shorter_than_stock(setting)
    wanted = {key: str(short) for key, (_, short) in TIMEOUTS.items() if theirs.get(key, short) >= short}
    for key, value in ({OPT_IN: "yes"} | wanted).items():
        if key not in present:
            line = f"{key}: {value}"
            text, found = re.subn(rf"^#({re.escape(line)}\r?)$", r"\1", text, count=1, flags=re.MULTILINE)
            text = text if found else f"{text.rstrip()}\n{line}\n"
    return text


def dotted_settings(text: str) -> dict[str, str]:
    """The one-line settings of a fedids.yaml."""
    return dict(re.findall(r"""^([\w.-]+) *: +["']?([^\s"'#]+)""", text, re.MULTILINE))
