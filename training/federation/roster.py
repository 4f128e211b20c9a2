"""Who belongs to a federation."""

import re
from pathlib import Path

import msgspec

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.locks import locked
from fedids.training.data import folders

FILE = "federation.json"
MAX_SITES = 100

_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,39}")
_RESERVED = ("server", "server-parent", "localhost")


class Member(msgspec.Struct):
    key: str  # The fingerprint of its public key.
    revoked: bool = False


class Roster(folders.Record):
    host: str
    port: int
    fingerprint: str
    seed: int
    sites: dict[str, Member] = msgspec.field(default_factory=dict)

    @property
    def admitted(self) -> frozenset[str]:
        return frozenset(name for name, member in self.sites.items() if not member.revoked)

    def member(self, name: str) -> Member:
        if name not in self.sites:
            raise InputError(f"no site is called {name!r}; the sites are: {', '.join(self.sites) or 'none'}")
        return self.sites[name]

    def add(self, name: str, key: str) -> None:
        """A name stands for one key for good, because a site's history and its revocation go by name."""
        check_name(name)
        member = self.sites.setdefault(name, Member(key))
        if member.revoked:
            raise InputError(f"{name} was revoked; to come back, the site must enrol under a new name")
        if member.key != key:
            raise InputError(f"{name} is already approved with another key; enrol under a new name")
        if len(self.admitted) > MAX_SITES:
            raise InputError(f"a federation has at most {MAX_SITES} sites")


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(f"{name[:50]!r} cannot name a site: use up to 40 small letters, digits and hyphens")
    if name == "name":
        raise InputError("put the site's own name in place of NAME, such as lab")
    if name in _RESERVED:
        raise InputError(f"the name {name!r} is reserved; choose another")


def load(folder: Path) -> Roster:
    roster = folders.read(folder / FILE, Roster)
    if roster is None:
        raise InputError(f"{folder} holds no federation; make one with `fedids-train init`, or give --dir")
    return roster


def revoke(folder: Path, name: str) -> None:
    load(folder)
    with locked(folder):
        roster = load(folder)
        roster.member(name).revoked = True
        folders.write(folder / FILE, roster)
