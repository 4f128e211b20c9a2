"""Checking and opening what the settings name, with errors that name the key."""

import errno
import fcntl
import os
from pathlib import Path

from fedids.sidecar.detection.allowlist import AllowList
from fedids.sidecar.errors import Failure, InputError
from fedids.sidecar.link.ledger import Policy
from fedids.sidecar.service.config import DEFAULT_METRICS, Config
from fedids.sidecar.service.metrics import Metrics
from fedids.sidecar.terminal import say


def policy(config: Config) -> Policy:
    allow = AllowList.parse(config.allow)
    if config.allow_file:
        try:
            allow += AllowList.read(config.allow_file)
        except InputError as error:
            raise InputError(f"allow_file: {error}") from error
    return Policy(
        allow=allow, list_seconds=config.list_seconds, block=config.block, block_seconds=config.block_seconds
    )


def claim_state_dir(state_dir: Path) -> None:
    """Lock the folder until this process ends."""
    try:
        state_dir.mkdir(parents=True, exist_ok=True)
        fcntl.flock(os.open(state_dir, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise Failure(f"another fedids is running with {state_dir}; give each its own --state-dir") from error
    except OSError as error:
        kind = Failure if error.errno == errno.ENOSPC else InputError
        raise kind(
            f"state_dir: cannot use {state_dir}: {error.strerror}; choose one with --state-dir"
        ) from error


def serve_metrics(metrics: Metrics, config: Config) -> None:
    if address := config.metrics_address:
        host = f"[{address[0]}]" if ":" in address[0] else address[0]
        try:
            say(f"Metrics at http://{host}:{metrics.serve(*address)}/metrics")
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", error)
            problem = f"metrics: cannot listen on {config.metrics}: {reason}; choose another with --metrics"
            if config.metrics != DEFAULT_METRICS:
                raise Failure(problem) from error
            say(f"{problem}. Running without them")
