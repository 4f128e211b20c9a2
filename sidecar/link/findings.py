"""What `fedids doctor` reports, and the account through whose eyes it looks."""

import grp
import os
import pwd
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from fedids.sidecar.service.config import Config


class Finding(NamedTuple):
    level: Literal["ok", "warn", "FAIL"]
    subject: str
    text: str
    mend: str = ""


class Account(NamedTuple):
    name: str
    uid: int
    gid: int

    @classmethod
    def of_service(cls, config: Config) -> "Account":
        """Root can open anything, so for root the question is whether the service's own user can."""
        with suppress(KeyError):
            if os.geteuid():
                user = pwd.getpwuid(os.geteuid())
            elif config.state_dir.exists():
                user = pwd.getpwuid(config.state_dir.stat().st_uid)
            else:
                user = pwd.getpwnam("fedids" if config.state_dir == Config().state_dir else "root")
            return cls(user.pw_name, user.pw_uid, user.pw_gid)
        return cls(str(os.geteuid()), os.geteuid(), os.getegid())

    def may(self, access: Literal["r", "w", "x"], path: Path) -> bool:
        test = ["test", f"-{access}", str(path)]
        if self.uid == os.geteuid():
            return not subprocess.run(test).returncode
        groups = os.getgrouplist(self.name, self.gid)
        return not subprocess.run(test, user=self.uid, group=self.gid, extra_groups=groups).returncode

    def join_group_of(self, path: Path) -> str | None:
        """The command that gives this account the file's group, if that is safe and would be a change."""
        with suppress(KeyError, OSError):
            gid = path.stat().st_gid
            if gid not in (0, *os.getgrouplist(self.name, self.gid)):
                return f"usermod -aG {grp.getgrgid(gid).gr_name} {self.name} && systemctl restart fedids"
        return None


def quoted(path: Path) -> str:
    return shlex.quote(str(path))
