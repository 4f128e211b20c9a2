"""A throw-away copy of this machine, booted with systemd, on the lab's inside network.

Its root is an overlay in a private mount namespace, so nothing that it writes reaches the real files.
"""

import contextlib
import shutil
import subprocess
from pathlib import Path

from support.lab import running
from support.programs import need
from support.sidecar import wait_for

CHECKOUT = Path(__file__).parents[2]
PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# The copy starts none of this machine's own services, and has no earlier fedids.
_COPY = """
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs layers && mkdir layers/upper layers/work
mount -t overlay overlay -o lowerdir=/,upperdir=layers/upper,workdir=layers/work root
for empty in etc/systemd/system etc/fedids var/lib/fedids var/log; do
    rm -rf "root/$empty"
done
mkdir -p root/etc/systemd/system root/var/log/suricata root/srv/checkout
: > root/etc/fstab
cp -a --remove-destination /dev/null /dev/urandom root/dev
cp -r checkout/. root/srv/checkout
echo ready
exec cat
"""


class Container:
    def __init__(self, lab):
        self.lab, self.root = lab, lab.folder / "root"
        self.init = None
        self.root.mkdir()
        (lab.folder / "layers").mkdir()
        litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests")
        shutil.copytree(CHECKOUT, lab.folder / "checkout", ignore=litter)
        command = ["unshare", "--mount", "--propagation", "private", "sh", "-ec", _COPY]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.holder = lab.enter_context(running(command, cwd=lab.folder, **pipes))
        assert self.holder.stdout.readline() == b"ready\n"

    def boot(self):
        join = "".join(f"echo $$ > {group}/cgroup.procs; " for group in self._control_groups())
        network = f"--net=/run/netns/{self.lab.prefix}-inside"
        command = [
            *("sh", "-ec", f'{join} exec "$@"', "sh"),
            *("nsenter", "--target", self.holder.pid, "--mount", network),
            *(need("systemd-nspawn"), "--directory", self.root, "--quiet", "--console=passive"),
            *("--register=no", "--keep-unit", "--link-journal=no", "--capability=CAP_NET_ADMIN"),
            *("--boot", "systemd.unit=basic.target"),
        ]
        nspawn = self.lab.enter_context(running(command, stdout=subprocess.DEVNULL))
        self.init = wait_for(lambda: _init_under(nspawn.pid))
        wait_for(lambda: self.shell("systemctl is-active basic.target", check=False) == "active")

    def shell(self, script, check=True):
        """Run it in the copy's checkout. Before the boot, it has this machine's network, as pip needs."""
        if self.init:
            enter = ["nsenter", "--target", self.init, "--all", "env", "-i"]
        else:
            enter = ["nsenter", "--target", self.holder.pid, "--mount", "chroot", self.root, "env"]
        command = [*map(str, enter), PATH, "sh", "-ec", f"cd /srv/checkout\n{script}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert not (check and done.returncode), f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def _control_groups(self):
        """systemd takes charge of the control group that it starts in, so it gets new ones."""
        top = Path("/sys/fs/cgroup")
        for hierarchy in (top, top / "systemd", top / "unified"):
            if (hierarchy / "cgroup.procs").exists():
                group = hierarchy / self.lab.prefix
                group.mkdir()
                self.lab.callback(subprocess.run, ["find", group, "-type", "d", "-delete"])
                yield group


def _init_under(pid):
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        with contextlib.suppress(OSError):
            if Path(f"/proc/{child}/comm").read_text() == "systemd\n":
                return child
    return None
