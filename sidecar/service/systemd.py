"""Telling systemd how the service is doing (sd_notify). Without systemd, nothing is sent."""

import os
import socket
from contextlib import suppress


def notify(*fields: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            target = "\0" + address[1:] if address.startswith("@") else address
            text = "\n".join(field.replace("\n", " ") for field in fields)
            sender.sendto(text.encode(errors="replace"), socket.MSG_DONTWAIT, target)
