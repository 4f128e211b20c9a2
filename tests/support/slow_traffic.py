"""Traffic that is slow but sound, sent through an inline lab. Each function tells whether it got through."""

import ctypes
import socket
import struct
import time

from support.lab import SERVER

PATIENCE = 60
_CLIENT_OFFSET = 10_000  # From the server's port to the client's.
_ATTACH_FILTER, _DETACH_FILTER = 26, 27
_DROP_ALL = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))  # In BPF: return 0.
_ECHO_REPLY = bytes.fromhex("0000fffd00010001")  # Nobody answers it, and it will do as an ESP header too.


def late_udp_reply(lab, client, port, delay):
    asking, answering = _pair(lab, client, port, socket.SOCK_DGRAM)
    asking.sendto(b"question", (SERVER, port))
    _, peer = answering.recvfrom(100)
    time.sleep(delay)
    answering.sendto(b"answer", peer)
    asking.settimeout(5)
    return _receives(asking, b"answer")


def regular_packets(lab, client, port, interval, count, protocol=socket.IPPROTO_UDP):
    """One-way UDP, ICMP or ESP."""
    kind = socket.SOCK_DGRAM if protocol == socket.IPPROTO_UDP else socket.SOCK_RAW
    sending, receiving = _pair(lab, client, port, kind, protocol)
    arrived = []
    for number in range(count):
        time.sleep(interval if number else 0)
        sending.sendto(_ECHO_REPLY, (SERVER, port))
        arrived.append(_receives(receiving, _ECHO_REPLY))
    return all(arrived)


def half_closed_transfer(lab, client, port, outage):
    """The client asks and closes its side. For a while, nothing that the server then sends reaches it."""
    asking, listener = _pair(lab, client, port, socket.SOCK_STREAM)
    listener.listen()
    asking.connect((SERVER, port))
    with listener.accept()[0] as answering:
        answering.settimeout(PATIENCE)
        _deafen(asking)
        asking.shutdown(socket.SHUT_WR)
        assert answering.recv(1) == b""
        answering.sendall(b"answer")
        answering.shutdown(socket.SHUT_WR)
        time.sleep(outage)
        asking.setsockopt(socket.SOL_SOCKET, _DETACH_FILTER, 0)
        # TCP doubles its pauses, so it tries again at the latest after as long as the outage lasted.
        asking.settimeout(outage + 5)
        return _receives(asking, b"answer")


def late_syn_ack(lab, client, port, delay):
    for listener in _pair(lab, client, port, socket.SOCK_STREAM):  # So that neither kernel answers.
        _deafen(listener)
        listener.listen()
    asking, answering = _pair(lab, client, 0, socket.SOCK_RAW, socket.IPPROTO_TCP)
    ends = (client, port + _CLIENT_OFFSET), (SERVER, port)
    syn, syn_ack = _segment(*ends, 0, 0x02), _segment(*reversed(ends), 1001, 0x12)
    asking.sendto(syn, (SERVER, 0))
    assert _receives(answering, syn)
    time.sleep(delay)
    answering.sendto(syn_ack, (client, 0))
    asking.settimeout(5)
    return _receives(asking, syn_ack)


def _pair(lab, client, port, kind, protocol=0):
    ends = lab.socket("outside", kind, protocol), lab.socket("inside", kind, protocol)
    for end, address in zip(ends, ((client, port + _CLIENT_OFFSET), (SERVER, port)), strict=True):
        end.bind(address)
        end.settimeout(PATIENCE)
    return ends


def _deafen(end):
    end.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, struct.pack("HP", 1, ctypes.addressof(_DROP_ALL)))


def _receives(end, content):
    try:
        while not (data := end.recv(2000)).endswith(content):
            if not data:
                return False
    except (TimeoutError, ConnectionError):
        return False
    return True


def _segment(source, dest, ack, flags):
    header = struct.pack("!HHIIBBH", source[1], dest[1], 1000, ack, 5 << 4, flags, 8192)
    pseudo = (
        socket.inet_aton(source[0]) + socket.inet_aton(dest[0]) + struct.pack("!HH", socket.IPPROTO_TCP, 20)
    )
    return header + struct.pack("!HH", -int.from_bytes(pseudo + header) % 0xFFFF, 0)
