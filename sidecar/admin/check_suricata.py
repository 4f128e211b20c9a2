"""Whether the service can command Suricata, and Suricata has the rules to act on it. Changes nothing."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from fedids.sidecar.admin.findings import Account, Finding
from fedids.sidecar.model.classes import ATTACK_FAMILIES
from fedids.sidecar.outputs import datasets
from fedids.sidecar.outputs.command_socket import CommandSocket
from fedids.sidecar.outputs.protected import protected_networks
from fedids.sidecar.service.config import Config

_SET_UP = "fedids setup --install && systemctl daemon-reload && systemctl restart suricata fedids"


def check_suricata(config: Config, account: Account) -> Iterator[Finding]:
    path = config.socket
    if path is None:
        fix = "For that, set `socket` in fedids.toml to unix-command's filename in suricata.yaml."
        yield Finding("warn", "socket", "none is set, so Suricata will not alert on attackers itself", fix)
        return
    denied = Finding(
        "FAIL", "socket", f"{account.name} may not use {path}", account.join_group_of(path) or _SET_UP
    )
    if os.path.exists(path) and not account.may("w", path):
        yield denied
        return
    try:
        with closing(CommandSocket(path)) as suricata:
            yield Finding("ok", "socket", f"Suricata {suricata.ask('version').message} answers at {path}")
            yield _check_rules(suricata)
            if config.block:
                yield _check_blocking(suricata)
    except PermissionError:
        yield denied
    except OSError as error:
        yield _unreachable(path, error)


def _unreachable(path: Path, error: OSError) -> Finding:
    if isinstance(error, FileNotFoundError | ConnectionRefusedError):
        fix = (
            "systemctl start suricata  (with many rules it takes a minute). If it is running, set `socket` "
            "in fedids.toml to the file that this prints: suricata --dump-config | grep unix-command"
        )
        return Finding("FAIL", "socket", f"nothing listens at {path}", fix)
    fix = "Suricata does not answer while it reloads rules. If this lasts: systemctl restart suricata"
    return Finding("FAIL", "socket", f"{path}: {error.strerror or error}", fix)


def _check_rules(suricata: CommandSocket) -> Finding:
    if missing := [family for family in ATTACK_FAMILIES if not datasets.exists(suricata, family)]:
        fix = f"{_SET_UP}  (and start Suricata without -S, which loads one rule file only)"
        return Finding("FAIL", "rules", f"no rules or datasets for {', '.join(missing)}", fix)
    return Finding("ok", "rules", "fedids.rules and its datasets are loaded")


def _check_blocking(suricata: CommandSocket) -> Finding:
    if not datasets.exists(suricata, datasets.BLOCK):
        fix = f"{_SET_UP}  (if you have edited fedids.yaml, first uncomment its fedids-block line)"
        return Finding("FAIL", "blocking", "fedids-block.rules is not loaded", fix)
    try:
        protected = protected_networks()
    except OSError as error:
        text = f"nobody is blocked, because this host's own addresses are unknown: {error}"
        return Finding("FAIL", "blocking", text, "apt-get install iproute2")
    inline = suricata.is_inline()
    if inline is None:
        fix = "Try again in a minute, and keep `stats` enabled in suricata.yaml."
        return Finding("warn", "blocking", "Suricata has no statistics to show whether it is inline", fix)
    if not inline:
        fix = (
            "Run it inline (NFQUEUE, or af-packet with `copy-mode: ips`), or remove `block` from fedids.toml."
        )
        return Finding("FAIL", "blocking", "Suricata only listens, so it cannot drop packets", fix)
    spared = ", ".join(sorted(str(network) for network in protected if not network.is_loopback))
    return Finding("ok", "blocking", f"Suricata is inline; beside the allow-list, it spares {spared}")
