"""Whether a Suricata forwards traffic, and what a restart then does to it."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from fedids.sidecar.admin.suricata_config import Settings, is_on, socket_path, unit_property
from fedids.sidecar.outputs.command_socket import CommandSocket

_QUEUE_OPTION = re.compile(r"\s-[DvT]*q\s*\d")
_DROPPING = ("auto", "drop-flow", "drop-packet", "reject", "reject-both")


def why_inline(yaml: Path, settings: Settings) -> str:
    """The sign that this Suricata is inline, or will be once it starts. Empty if there is none."""
    if sign := configured_inline(settings):
        return sign
    # NFQUEUE is chosen on the command line, and leaves no trace in suricata.yaml.
    for command in (unit_property("ExecStart"), *_running_commands()):
        named = re.search(r"\s-c\s*(/\S+)", command)
        if _QUEUE_OPTION.search(command) and (not named or Path(named[1]).resolve() == yaml.resolve()):
            return "it is started with -q, for NFQUEUE"
    with suppress(OSError), closing(CommandSocket(socket_path(settings))) as suricata:
        if suricata.is_inline():
            return "its command socket says so"
    return ""


def configured_inline(settings: Settings) -> str:
    keys = (key for key, value in settings.items() if key.endswith(".copy-mode") and value == "ips")
    return next((f"{key} is ips" for key in keys), "")


def drops_open_connections(settings: Settings) -> bool:
    """Whether, inline, it drops a TCP connection whose beginning it has not seen."""
    policy = settings.get("stream.midstream-policy") or settings.get("exception-policy", "auto")
    return policy in _DROPPING and not (policy == "auto" and is_on(settings.get("stream.midstream")))


def _running_commands() -> Iterator[str]:
    for path in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            if path.read_bytes() == b"Suricata-Main\n":
                yield path.with_name("cmdline").read_text(errors="replace").replace("\0", " ")
