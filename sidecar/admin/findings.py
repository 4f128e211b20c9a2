"""What `fedids doctor` reports, and the account through whose eyes it looks."""

import grp
import os
import pwd
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.service.config import Config


class Finding(NamedTuple):
    level: Literal["ok", "warn", "FAIL"]
    subject: str
    text: str
    fix: str = ""


class Account(NamedTuple):
    name: str
    uid: int
    gid: int

    @classmethod
    def of_service(cls, config: Config) -> "Account":
        """The owner of the state directory. Root can open anything, so its own rights say nothing."""
        uid = os.geteuid()
        if os.path.exists(config.state_dir):
            uid = config.state_dir.stat().st_uid
        elif uid == 0 and config.state_dir == Config().state_dir:
            with suppress(KeyError):
                uid = pwd.getpwnam("fedids").pw_uid
        try:
            user = pwd.getpwuid(uid)
            account = cls(user.pw_name, uid, user.pw_gid)
        except KeyError:
            account = cls(str(uid), uid, uid)
        if os.geteuid() not in (0, uid):
            raise InputError(
                f"{config.state_dir} belongs to {account.name}; run this as root or as that user"
            )
        return account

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
