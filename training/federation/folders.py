"""The one folder that a coordinator or a site keeps everything in, and the records stored there."""

import argparse
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from fedids.sidecar.atomic import replacing
from fedids.sidecar.errors import Failure, InputError
from fedids.sidecar.service import stored
from fedids.sidecar.service.locks import editing

FORMAT = 1
_LOCK = "running.lock"


class Record(msgspec.Struct, kw_only=True):
    format: int = FORMAT


Kind = TypeVar("Kind", bound=Record)


def default_folder(role: str) -> Path:
    return absolute(os.environ.get(f"FEDIDS_{role.upper()}") or f"fedids-{role}")


def add_site_option(parser: argparse.ArgumentParser) -> None:
    _add_option(parser, "site")


def add_coordinator_option(parser: argparse.ArgumentParser) -> None:
    _add_option(parser, "coordinator")


def _add_option(parser: argparse.ArgumentParser, role: str) -> None:
    about = f"the {role}'s folder (default: $FEDIDS_{role.upper()}, or else ./fedids-{role})"
    parser.add_argument("--dir", type=absolute, default=default_folder(role), help=about)


def absolute(text: str) -> Path:
    """NVFlare changes the working directory, so no path may depend on it."""
    return Path(os.path.abspath(os.path.expanduser(text)))


def read(path: Path, kind: type[Kind]) -> Kind | None:
    try:
        return stored.decode(path.read_bytes(), kind, FORMAT, path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged ({error}); restore it from a backup") from error


def write(path: Path, record: Record) -> None:
    with replacing(path) as file:
        os.fchmod(file.fileno(), 0o644)  # The folder is private, and its owner must read what root wrote.
        file.write(msgspec.json.format(msgspec.json.encode(record)) + b"\n")


@contextmanager
def occupying(folder: Path, command: str) -> Iterator[None]:
    """Be the one long-running command of a folder."""
    with editing(folder):
        lock = (folder / _LOCK).open("w")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            raise Failure(f"`fedids-train {command}` is already running in {folder}") from None
    with lock:
        yield


def is_occupied(folder: Path) -> bool:
    try:
        with editing(folder), (folder / _LOCK).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
