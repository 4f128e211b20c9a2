"""The namespaces of one run: clients in one, servers in another, and one cable between them.

The run is the first process of its own process, mount and network namespaces, none of which the
host can name. However it ends, the kernel removes them all, with every process and file in them.
"""

import os
import socket
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from fedids.sidecar.base.errors import Failure
from fedids.training.recorder.plan import FOLDER
from fedids.training.recorder.settings import INSIDE, OUTSIDE

# The two signals make the run die with whoever started it.
ENTER = (
    *("setpriv", "--pdeathsig=KILL"),
    *("unshare", "--kill-child", "--pid", "--mount-proc", "--net", "--uts", "--ipc"),
)
AMONG_SERVERS = ("ip", "netns", "exec", "servers")
SERVERS_MAC = "02:00:00:00:00:02"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_CLIENTS_END, _SERVERS_END = "192.0.2.1", "192.0.2.2"
_FIRST_UID = 20_000


def shell(command: str, given: str = "", within: Sequence[str] = ()) -> None:
    done = subprocess.run(
        [*within, "sh", "-ec", command], input=given, text=True, errors="replace", capture_output=True
    )
    if done.returncode:
        raise Failure(f"`{command}` failed: {(done.stdout + done.stderr).strip()[-600:]}")


def isolate_files() -> None:
    """From here on the root file system is read-only, and what programs write stays in memory."""
    if os.getpid() != 1 or Path("/proc/net/route").read_text().count("\n") > 1:
        raise Failure("a run needs namespaces of its own; start it with `fedids-train record`")
    shell("mount -n -t tmpfs -o mode=755 lab /run; mount -n -t tmpfs lab /dev/shm")
    for folder in ("/etc", "/var", "/tmp"):
        layer = f"/run/layers{folder}"
        options = f"lowerdir={folder},upperdir={layer}/upper,workdir={layer}/work"
        shell(f"mkdir -p {layer}/upper {layer}/work; chmod --reference={folder} {layer}/upper")
        shell(f"mount -n -t overlay -o {options} lab {folder}")
    shell(f"mount -n -o remount,bind,ro /; mkdir -p {FOLDER}/root")
    os.chdir(FOLDER)
    os.environ.clear()
    os.environ.update(PATH=PATH, HOME=f"{FOLDER}/root", USER="root", LANG="C.UTF-8")
    socket.sethostname("lab")
    # OpenSSH finds its keys by the account's home, not by HOME.
    shell(f"sed -i '/^root:/s|:/root:|:{FOLDER}/root:|' /etc/passwd")
    write("/etc/hosts", "127.0.0.1 localhost\n127.0.1.1 lab.example.org lab\n")
    write(
        "/etc/nsswitch.conf", "".join(f"{name}: files\n" for name in ("passwd", "group", "shadow", "hosts"))
    )
    write("/etc/resolv.conf", "nameserver 127.0.0.1\n")


def write(name: str, text: str) -> None:
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # It may be a link to a file of the host.
    path.write_text(text)


def wire(clients: Sequence[str], servers: Sequence[str]) -> None:
    """Neither side has a default route or forwards, so a packet for an unused address just ends."""
    shell("ip netns add servers")
    shell(f"ip link add eth0 type veth peer name eth0 address {SERVERS_MAC} netns servers")
    _set_up((), _CLIENTS_END, clients, _routes(_SERVERS_END, f"src {clients[0]}"))
    _set_up(AMONG_SERVERS, _SERVERS_END, servers, _routes(_CLIENTS_END))


def user_at(source: str, number: int) -> int:
    """Make a user whose traffic comes from that address. Few programs can choose their own."""
    uid = _FIRST_UID + number
    rule = f"rule add uidrange {uid}-{uid} table {uid}"
    shell("ip -batch -", "\n".join([rule, *_routes(_SERVERS_END, f"src {source} table {uid}")]))
    with open("/etc/passwd", "a") as accounts:
        accounts.write(f"client{number}:x:{uid}:{uid}::/tmp:/bin/sh\n")
    return uid


def _routes(gateway: str, options: str = "") -> list[str]:
    return [f"route add {network} via {gateway} {options}" for network in (INSIDE, *OUTSIDE)]


def _set_up(within: Sequence[str], end: str, addresses: Iterable[str], routes: list[str]) -> None:
    steps = [
        "link set lo up",
        "link set eth0 addrgenmode none",
        "link set eth0 up",
        f"address add {end}/30 dev eth0",
        *(f"address add {address}/32 dev eth0" for address in addresses),
        *routes,
    ]
    shell("ip -batch -", "\n".join(steps), within)
    # With offloading, one captured frame would stand for many on a real cable.
    shell("ethtool -K eth0 tx off tso off gso off gro off", within=within)
    shell("echo 0 >/proc/sys/net/ipv4/ip_forward", within=within)
