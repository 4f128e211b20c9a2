"""Addresses, networks and HOST:PORT as people type them. Each parser raises ValueError with the cause."""

import re
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_interface

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network


class NotAnAddress(ValueError):
    """The text does not even look like one, so a caller may try other readings of it."""


def parse_network(text: str, host_bits: bool = False) -> Network:
    """An address is a network of one. `10.0.0.5/24` could mean either, and is refused without `host_bits`."""
    typed = text.strip()
    try:
        # Flow records do not have an IPv6 address's zone, such as %eth0.
        interface = ip_interface(re.sub(r"%[^/]*", "", typed))
    except ValueError:
        raise NotAnAddress(
            f"{typed[:60]!r} is not an address or network, such as 10.0.0.5 or 10.0.0.0/24"
        ) from None
    address, network = interface.ip, interface.network
    if address != network.network_address and not host_bits:
        raise ValueError(f"{typed!r} is ambiguous; write {address} for the host or {network} for its network")
    if isinstance(address, IPv6Address) and address.ipv4_mapped and network.prefixlen >= 96:
        return IPv4Network((address.ipv4_mapped, network.prefixlen - 96), strict=False)
    return network


def parse_address(text: str) -> Address:
    try:
        if (network := parse_network(text)).num_addresses == 1:
            return network.network_address
    except ValueError:
        pass
    raise NotAnAddress(f"{text[:60]!r} is not an IP address")


def parse_listener(text: str) -> tuple[str, int] | None:
    """The host and port to listen on, or None for "off". A port alone is on loopback."""
    if text == "off":
        return None
    found = re.fullmatch(r"(?:(\[[\w.:%-]+\]|[\w.-]*):)?([0-9]{1,5})", text, re.ASCII)
    if not found or int(found[2]) > 65535:
        raise ValueError(f'expected HOST:PORT or "off", got {text!r}')
    return (found[1] or "127.0.0.1").strip("[]"), int(found[2])


def listener_text(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
