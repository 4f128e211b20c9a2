"""Keys, certificates and NVFlare's start-up kits, made with NVFlare's own provisioning commands."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Literal

import msgspec

from fedids.sidecar.base.errors import Failure, InputError

PROJECT = "fedids"
VALID_DAYS = 3650


class Refused(Failure):
    """NVFlare would not take a file. Its reason is in its own words, so callers give theirs."""


def kit_folder(folder: Path) -> Path:
    return folder / "engine"


def make_authority(folder: Path, host: str, port: int) -> str:
    """Make the key that signs every certificate of a federation, and return its fingerprint."""
    server = {"host": host, "fed_learn_port": port}
    profile = {"name": PROJECT, "scheme": "http", "connection_security": "mtls", "server": server}
    (folder / "authority").mkdir(0o700)
    _profile(folder).write_bytes(msgspec.json.encode(profile))
    made = _nvflare("cert", "init", "--profile", _profile(folder), "-o", folder / "authority")
    return str(made["rootca_fingerprint_sha256"]).removeprefix("SHA256:").replace(":", "").lower()


def make_key(folder: Path, name: str, role: Literal["server", "client"]) -> None:
    party = {"name": PROJECT, "participants": [{"name": name, "org": PROJECT, "type": role}]}
    with tempfile.NamedTemporaryFile(suffix=".yaml", buffering=0) as file:
        file.write(msgspec.json.encode(party))
        _nvflare("cert", "request", "-p", file.name, "--out", folder / "key", "--force")


def request_path(folder: Path, name: str) -> Path:
    return folder / "key" / f"{name}.request.zip"


def sign(folder: Path, request: Path, approval: Path) -> None:
    for name in ("rootCA.key", "rootCA.pem", "ca.json", "profile.yaml"):
        if not os.access(path := folder / "authority" / name, os.R_OK):
            raise InputError(f"cannot read {path}, which signing needs; restore it from a backup")
    authority = "-c", folder / "authority", "--profile", _profile(folder), "--valid-days", VALID_DAYS
    _nvflare("cert", "approve", request, *authority, "--out", approval, "--force")


def unpack(folder: Path, approval: Path, fingerprint: str) -> None:
    """Put the folder's key and its certificate together as the kit that NVFlare starts from."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        options = "--request-dir", folder / "key", "-w", scratch, "--fingerprint", fingerprint
        made = _nvflare("package", approval, *options)
        shutil.rmtree(kit_folder(folder), ignore_errors=True)
        Path(made["output_dir"]).rename(kit_folder(folder))


def _profile(folder: Path) -> Path:
    return folder / "authority" / "profile.yaml"


def _nvflare(*arguments: object) -> dict[str, Any]:
    command = [sys.executable, "-P", "-m", "nvflare.cli", "--format", "json", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as home:  # It would leave audit files in the user's own.
        environment = os.environ | {"HOME": home, "PYTHONPATH": os.pathsep.join(sys.path)}
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
    if "No module named 'nvflare'" in done.stderr:
        raise ModuleNotFoundError(name="nvflare")
    if done.returncode:
        raise Refused(f"could not make a key or certificate: {(done.stdout or done.stderr).strip()[-400:]}")
    made: dict[str, Any] = msgspec.json.decode(done.stdout.splitlines()[-1])["data"]
    return made
