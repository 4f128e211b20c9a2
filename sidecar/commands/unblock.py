"""Lift a block now. With no address, list the blocks in force.

The address is not blocked again for 24 hours, which is time enough to put it on the allow-list.
This works whether or not the service is running.
"""

import argparse
import time
from contextlib import closing
from datetime import datetime
from ipaddress import IPv6Address, ip_address
from pathlib import Path

from fedids.sidecar.errors import Failure, InputError
from fedids.sidecar.link import datasets, store
from fedids.sidecar.link.command_socket import CommandSocket
from fedids.sidecar.link.datasets import BLOCK, Entry
from fedids.sidecar.link.ledger import Block
from fedids.sidecar.service import config
from fedids.sidecar.terminal import printable, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("addresses", nargs="*", metavar="ADDRESS")
    parser.add_argument("--all", action="store_true", help="lift every block")
    config.add_options(parser, "state_dir", "socket")


def main(args: argparse.Namespace) -> None:
    settings = config.from_arguments(args)
    named = [_address(text) for text in args.addresses]
    blocks = _blocks_in_force(settings.state_dir)
    if not (named or args.all):
        _list(blocks)
        return
    addresses = dict.fromkeys([*named, *blocks] if args.all else named)
    for address in addresses:
        store.leave_pardon(settings.state_dir, address)
    if settings.socket:
        _lift(settings.socket, named, args.all)
    lifted = "is unblocked" if settings.socket else "is unblocked once the service runs (now: add --socket)"
    for address in addresses:
        outcome = lifted if address in blocks else "was not blocked"
        say(f"{address} {outcome}, and is spared for 24 hours.")
    if not addresses:
        _list(blocks)


def _address(text: str) -> str:
    try:
        address = ip_address(text.strip().partition("%")[0])
    except ValueError as error:
        raise InputError(f"{text!r} is not an IP address; `fedids unblock` lists the blocked ones") from error
    return str(address.ipv4_mapped or address if isinstance(address, IPv6Address) else address)


def _blocks_in_force(state_dir: Path) -> dict[str, Block]:
    if not state_dir.is_dir():
        raise InputError(f"{state_dir} does not exist; give the service's --state-dir or --config")
    try:
        blocks = store.load_ledger(state_dir).blocks
    except ValueError as error:
        say(f"{state_dir / store.LEDGER} is damaged ({error}), so the blocks are not known")
        return {}
    pardons, now = store.waiting_pardons(state_dir), time.time()
    return {
        address: block for address, block in blocks.items() if block.until > now and address not in pardons
    }


def _list(blocks: dict[str, Block]) -> None:
    for address, block in blocks.items():
        until = datetime.fromtimestamp(block.until).isoformat(" ", "seconds")
        print(printable(f"{address}  until {until}  {block.family}  incident {block.incident}"))
    if not blocks:
        say("Nobody is blocked.")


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
        say(f"No Suricata is listening at {socket}. One that has stopped has forgotten its blocks.")
    except OSError as error:
        raise Failure(
            f"{socket}: {error.strerror or error}. The service will lift the block once it reaches Suricata"
        ) from error
