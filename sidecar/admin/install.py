"""The shipped files, and how they are fitted to this host and its Suricata."""

import grp
import os
import re
import subprocess
import sys
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import msgspec

from fedids.sidecar.admin.suricata_config import Settings, flow_log, read_settings, socket_path
from fedids.sidecar.base.errors import Failure, InputError
from fedids.sidecar.base.programs import SHIPPED, find_program
from fedids.sidecar.service import config

DEPLOY = Path(str(files("fedids.deploy")))
SYSUSERS = Path("/etc/sysusers.d/fedids.conf")
INCLUDED = "fedids.yaml"

_SHIPPED_PROGRAMS = "/opt/fedids/bin"
_SOCKET_GROUP = "fedids-suricata"
_HIDDEN_FROM_THE_UNIT = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")


def shipped_files() -> dict[str, str]:
    """The text of every file for administrators, by folder and name. The units name this installation."""
    paths = [*SHIPPED.glob("fedids*"), *DEPLOY.glob("[a-z]*/*")]
    programs = str(_program().parent)
    return {
        f"{path.parent.name}/{path.name}": path.read_text("utf-8").replace(_SHIPPED_PROGRAMS, programs)
        for path in sorted(paths)
    }


def system_files(yaml: Path, settings: Settings) -> dict[Path, str]:
    """What an installation beside this Suricata consists of."""
    shipped = shipped_files()
    blocking = config.DEFAULT_FILE.exists() and bool(config.load(config.DEFAULT_FILE).block)
    group = _suricata_group(settings)
    placed = {
        yaml.with_name(INCLUDED): fit_yaml(shipped["suricata/fedids.yaml"], yaml.parent, settings, blocking),
        yaml.with_name("fedids.rules"): shipped["suricata/fedids.rules"],
        yaml.with_name("fedids-block.rules"): shipped["suricata/fedids-block.rules"],
        config.DEFAULT_FILE: _fit_config(shipped["systemd/fedids.toml"], settings),
        Path("/etc/systemd/system/fedids.service"): shipped["systemd/fedids.service"],
        Path("/etc/logrotate.d/fedids"): shipped["systemd/fedids.logrotate"],
        SYSUSERS: shipped["systemd/fedids.sysusers"].replace(_SOCKET_GROUP, group or _SOCKET_GROUP),
    }
    if group is None:
        drop_in = Path("/etc/systemd/system/suricata.service.d/fedids.conf")
        placed[drop_in] = shipped["systemd/suricata-group.conf"]
    return placed


def fit_yaml(text: str, folder: Path, settings: Settings, blocking: bool) -> str:
    """The yaml to include, without any timeout that would be longer than the administrator's."""

    def unless_longer(line: re.Match[str]) -> str:
        theirs = settings.get(line[1], "")
        return (
            f"#{line[0]}  (yours is shorter)"
            if theirs.isdecimal() and int(theirs) < int(line[2])
            else line[0]
        )

    text = re.sub(r"^(flow-timeouts\S+): (\d+)$", unless_longer, text, flags=re.MULTILINE)
    text = text.replace("/etc/suricata", str(folder))
    return text.replace("#rule-files.", "rule-files.") if blocking else text


def is_included(settings: Settings) -> bool:
    return any(
        key.startswith("rule-files.") and Path(value).name == "fedids.rules"
        for key, value in settings.items()
    )


def append_include(yaml: Path, before: Settings) -> None:
    """Add one line to suricata.yaml, and take it back unless Suricata shows that nothing was lost."""
    size = yaml.stat().st_size
    try:
        with yaml.open("a", encoding="utf-8") as file:
            file.write(f"\n# Added by `fedids setup`.\ninclude: {_quoted(yaml.with_name(INCLUDED))}\n")
        after = read_settings(yaml)
        ours = re.compile(r"flow-timeouts\.\w+\.(emergency-)?(new|closed)|unix-command\.enabled")
        if lost := [key for key in before if after.get(key) != before[key] and not ours.fullmatch(key)]:
            raise Failure(f"it would change {lost[0]}")
        if not is_included(after):
            raise Failure("Suricata ignored it")
    except (Failure, OSError) as error:
        os.truncate(yaml, size)
        raise Failure(f"could not add {INCLUDED} to {yaml}, which is left as it was: {error}") from error


def check_host() -> None:
    if os.geteuid():
        raise InputError(
            "--install must be run as root. `fedids setup DIR` only writes the files to a folder"
        )
    if not find_program("systemd-sysusers"):
        raise InputError("--install needs systemd. `fedids setup DIR` writes the files to place yourself")
    for path in (_program(), Path(sys.executable).resolve()):
        if any(path.is_relative_to(folder) for folder in _HIDDEN_FROM_THE_UNIT):
            raise InputError(
                f"the service's sandbox hides {path}. Install fedids where it can be seen; in the checkout: "
                "/usr/bin/python3 -m venv /opt/fedids && /opt/fedids/bin/pip install ."
            )


def create_user() -> None:
    if subprocess.run([find_program("systemd-sysusers") or "systemd-sysusers", SYSUSERS]).returncode:
        raise Failure(f"systemd-sysusers could not create the user in {SYSUSERS}")


def _program() -> Path:
    return Path(sys.argv[0]).resolve()


def _quoted(path: Path) -> str:
    """A JSON string is also a string in TOML and in YAML."""
    return msgspec.json.encode(str(path)).decode()


def _fit_config(text: str, settings: Settings) -> str:
    lines = text.split("\n")
    for key, path in {"eve": flow_log(settings), "socket": socket_path(settings)}.items():
        if path:
            lines = [f"{key} = {_quoted(path)}" if line.startswith(f"{key} = ") else line for line in lines]
    return "\n".join(lines)


def _suricata_group(settings: Settings) -> str | None:
    """The group that the administrator has already given Suricata, if any."""
    groups = [settings.get("run-as.group", "")]
    with suppress(OSError):
        show = ["systemctl", "show", "--value", "--property=Group", "suricata.service"]
        groups.append(subprocess.run(show, capture_output=True, text=True).stdout.strip())
    with suppress(OSError, KeyError):
        groups.append(grp.getgrgid(socket_path(settings).stat().st_gid).gr_name)
    return next((group for group in groups if group not in ("", "root", _SOCKET_GROUP)), None)
