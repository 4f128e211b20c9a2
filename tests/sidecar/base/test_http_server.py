import socket
from contextlib import suppress

import pytest

from fedids.sidecar.base import http_server


@pytest.fixture(scope="module")
def address():
    def application(request, respond):
        respond("200 OK", [])
        return [request["PATH_INFO"].encode()]

    return "127.0.0.1", http_server.serve("127.0.0.1", 0, application)


def ask(address, request):
    with socket.create_connection(address, 30) as client, suppress(ConnectionError):
        client.sendall(request)
        return client.makefile("rb").read()
    return b""


def test_an_oversized_or_garbled_request_costs_only_its_own_answer(address, capfd):
    assert ask(address, b"GET / HTTP/1.1\r\n" + b"Long: %s\r\n" % (b"x" * 1000) * 20 + b"\r\n") == b""
    assert b"400" in ask(address, b"\x16\x03\xff what\r\n\r\n")
    assert ask(address, b"GET /page HTTP/1.1\r\n\r\n").endswith(b"\r\n\r\n/page")
    assert capfd.readouterr().err == ""


def test_a_silent_client_is_hung_up_on(address, monkeypatch):
    monkeypatch.setattr(http_server._Handler, "timeout", 0.05)
    assert ask(address, b"") == b""
