"""Lift a block now. With no address, list the blocks in force.

The address is not blocked again for 24 hours, which is time enough to put it on the allow-list.
This works whether or not the service is running.
"""

import argparse
import logging
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

from fedids.sidecar.base.addresses import parse_address
from fedids.sidecar.base.errors import Failure, InputError
from fedids.sidecar.base.stored import Damaged
from fedids.sidecar.base.text import printable
from fedids.sidecar.outputs import ban_files, datasets
from fedids.sidecar.outputs.ban_list import Block
from fedids.sidecar.outputs.command_socket import CommandSocket
from fedids.sidecar.outputs.datasets import BLOCK, Entry
from fedids.sidecar.service import config

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("addresses", nargs="*", metavar="ADDRESS")
    parser.add_argument("--all", action="store_true", help="lift every block")
    config.add_options(parser, "state_dir", "socket")


def main(args: argparse.Namespace) -> None:
    settings = config.from_arguments(args)
    named = [_address(text) for text in args.addresses]
    blocks = _saved_blocks(settings.state_dir)
    not_in_force = _not_in_force(settings.socket, blocks) if blocks else {}
    if not (named or args.all):
        _list(blocks, not_in_force)
        return
    addresses = dict.fromkeys([*named, *blocks] if args.all else named)
    for address in addresses:
        ban_files.request_unblock(settings.state_dir, address)
    if settings.socket:
        _lift(settings.socket, named, args.all)
    lifted = "is unblocked" if settings.socket else "is unblocked once the service runs (now: add --socket)"
    for address in addresses:
        outcome = lifted if address in blocks and address not in not_in_force else "was not blocked"
        log.info(f"{address} {outcome}, and is spared for 24 hours.")
    if not addresses:
        _list(blocks, not_in_force)


def _address(text: str) -> str:
    try:
        return str(parse_address(text))
    except ValueError as error:
        raise InputError(f"{error}; `fedids unblock` lists the blocked ones") from error


def _saved_blocks(state_dir: Path) -> dict[str, Block]:
    if not state_dir.is_dir():
        raise InputError(f"{state_dir} does not exist; give the service's --state-dir or --config")
    try:
        blocks = ban_files.load_ban_list(state_dir).blocks
    except Damaged as error:
        log.warning(f"{error.problem}, so the blocks are not known")
        return {}
    requests, now = ban_files.unblock_requests(state_dir), time.time()
    return {
        address: block for address, block in blocks.items() if block.until > now and address not in requests
    }


def _not_in_force(socket: Path | None, blocks: dict[str, Block]) -> dict[str, str]:
    """The saved blocks that Suricata is known not to apply, each with the reason."""
    if socket is None:
        log.warning("Without --socket, Suricata cannot be asked whether it applies the saved blocks.")
        return {}
    try:
        with closing(CommandSocket(socket)) as suricata:
            if reason := datasets.why_no_drops(suricata):
                return dict.fromkeys(blocks, reason)
            absent = [a for a in blocks if not datasets.command(suricata, "lookup", Entry(BLOCK, a)).ok]
            return dict.fromkeys(absent, "the service has not told Suricata")
    except (FileNotFoundError, ConnectionRefusedError):
        return dict.fromkeys(blocks, f"no Suricata is listening at {socket}")
    except OSError as error:
        log.warning(f"Cannot ask Suricata whether it applies the saved blocks: {error.strerror or error}")
        return {}


def _list(blocks: dict[str, Block], not_in_force: dict[str, str]) -> None:
    for address, block in blocks.items():
        if address in not_in_force:
            log.warning(f"{address} is due a block, but {not_in_force[address]}.")
        else:
            until = datetime.fromtimestamp(block.until).isoformat(" ", "seconds")
            print(printable(f"{address}  until {until}  {block.family}  incident {block.incident}"))
    if len(blocks) == len(not_in_force):
        log.info("Nobody is blocked.")


def _lift(socket: Path, addresses: list[str], everyone: bool) -> None:
    """Tell Suricata directly, because the service may be down."""
    try:
        with closing(CommandSocket(socket)) as suricata:
            if everyone:
                datasets.clear(suricata, BLOCK)
            for address in addresses:
                if not any(datasets.remove(suricata, Entry(BLOCK, address)) for _ in range(100)):
                    raise TimeoutError(f"the entry for {address} stayed busy")
    except (FileNotFoundError, ConnectionRefusedError):
        log.warning(f"No Suricata is listening at {socket}. One that has stopped has forgotten its blocks.")
    except OSError as error:
        raise Failure(
            f"{socket}: {error.strerror or error}. The service will lift the block once it reaches Suricata"
        ) from error
