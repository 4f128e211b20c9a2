"""What to tell someone whose log is a socket, a pipe or a server, none of which can be followed."""

import re
import stat

_FIX = "Add an eve-log output with `filetype: regular` to suricata.yaml, and name its file"
_KINDS = {
    stat.S_IFSOCK: "a socket, as with Suricata's `filetype: unix_stream` or `unix_dgram`",
    stat.S_IFIFO: "a pipe, which only `fedids scan` reads",
    stat.S_IFCHR: "a device",
    stat.S_IFBLK: "a device",
}


def why_not_a_file(mode: int) -> str:
    """Empty for a regular file."""
    if stat.S_ISDIR(mode):
        return "it is a folder"
    kind = _KINDS.get(stat.S_IFMT(mode))
    return f"it is {kind}; the service follows only files. {_FIX}" if kind else ""


def why_not_a_path(text: str) -> str:
    """Empty unless it is a URL. That may hold a password, so only its scheme is repeated."""
    url = re.match(r"\s*([A-Za-z][\w+.-]{1,20}://)", text)
    return f"it is a {url[1]} address; the service follows only files. {_FIX}" if url else ""
