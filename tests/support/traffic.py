"""Small servers and their clients. Lab runs this file inside its network namespaces.

traffic.py serve CERTIFICATE
traffic.py use SOURCE SERVER SEED ACTIONS SECONDS
traffic.py guess SOURCE SERVER ATTEMPTS
"""

import contextlib
import http.client
import http.server
import random
import smtplib
import socket
import socketserver
import ssl
import struct
import sys
import threading
import time

NAMES = ["www", "mail", "wiki", "git", "print", "calendar", "files", "library"]


class Web(http.server.BaseHTTPRequestHandler):
    """/N is a page of N bytes, and /admin refuses every password."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        size = int(self.path[1:]) if self.path[1:].isdigit() else 0
        self.send_response(200 if size else 401 if self.path == "/admin" else 404)
        self.send_header("Content-Length", str(size))
        self.end_headers()
        self.wfile.write(b"x" * size)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Mail(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 mail.example.org ESMTP\r\n")
        for line in self.rfile:
            verb = line[:4].upper()
            if verb == b"DATA":
                self.wfile.write(b"354 go on\r\n")
                while self.rfile.readline() not in (b".\r\n", b""):
                    pass
            self.wfile.write(b"221 bye\r\n" if verb == b"QUIT" else b"250 ok\r\n")


class Names(socketserver.BaseRequestHandler):
    def handle(self):
        query, channel = self.request
        record = struct.pack("!HHHIH4B", 0xC00C, 1, 1, 300, 4, 192, 0, 2, 10)
        header = query[:2] + struct.pack("!5H", 0x8180, 1, 1, 0, 0)
        channel.sendto(header + query[12:] + record, self.client_address)


class Clock(socketserver.BaseRequestHandler):
    def handle(self):
        self.request[1].sendto(b"\x24\x02" + bytes(46), self.client_address)


class Stream(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    daemon_threads = True


class Datagram(socketserver.UDPServer):
    address_family = socket.AF_INET6


def serve(certificate):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    secure = Stream(("::", 443), Web)
    secure.socket = tls.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
    plain = [Stream(("::", 80), Web), Stream(("::", 25), Mail)]
    for server in (secure, *plain, Datagram(("::", 53), Names), Datagram(("::", 123), Clock)):
        threading.Thread(target=server.serve_forever).start()
    print("ready", flush=True)


class Client:
    def __init__(self, source, server, seed=0):
        self.source, self.server, self.random = source, server, random.Random(seed)
        self.options = {"source_address": (source, 0), "timeout": 3}

    def exchange(self, port, message):
        with socket.socket(
            socket.AF_INET6 if ":" in self.source else socket.AF_INET, socket.SOCK_DGRAM
        ) as udp:
            udp.settimeout(0.5)
            udp.bind((self.source, 0))
            udp.sendto(message, (self.server, port))
            udp.recv(512)

    def look_up(self):
        labels = (self.random.choice(NAMES), "example", "org", "")
        name = b"".join(bytes([len(label)]) + label.encode() for label in labels)
        self.exchange(
            53, struct.pack("!6H", self.random.getrandbits(16), 256, 1, 0, 0, 0) + name + b"\0\1\0\1"
        )

    def set_clock(self):
        self.exchange(123, b"\x23" + bytes(47))

    def browse(self):
        self.look_up()
        if self.random.random() < 0.7:
            trusting = ssl._create_unverified_context()
            web = http.client.HTTPSConnection(self.server, 443, context=trusting, **self.options)
        else:
            web = http.client.HTTPConnection(self.server, 80, **self.options)
        with contextlib.closing(web):
            for _ in range(self.random.randint(1, 6)):
                upload = bytes(self.random.randint(100, 40_000)) if self.random.random() < 0.1 else None
                web.request(
                    "POST" if upload else "GET", f"/{int(self.random.lognormvariate(9, 1.5))}", upload
                )
                web.getresponse().read()

    def send_mail(self):
        with smtplib.SMTP(self.server, 25, "desk.example.org", **self.options) as mail:
            text = "Subject: minutes\r\n\r\n" + "Agreed.\r\n" * self.random.randint(5, 2000)
            mail.sendmail("office@example.org", "staff@example.org", text)

    def try_the_dead_printer(self):
        with contextlib.suppress(ConnectionRefusedError):
            socket.create_connection((self.server, 631), **self.options).close()


def use(source, server, seed, actions, seconds):
    client = Client(source, server, seed)
    habits = [client.browse, client.look_up, client.send_mail, client.set_clock, client.try_the_dead_printer]
    for habit in client.random.choices(habits, [12, 4, 1, 1, 1], k=int(actions)):
        habit()
        time.sleep(client.random.uniform(0, 2 * float(seconds) / int(actions)))


def guess(source, server, attempts):
    for attempt in range(int(attempts)):
        with contextlib.closing(http.client.HTTPConnection(server, 80, 1, (source, 0))) as web:
            web.request("GET", "/admin", headers={"Authorization": f"Basic {attempt:016d}"})
            web.getresponse().read()
        time.sleep(0.05)


if __name__ == "__main__":
    {"serve": serve, "use": use, "guess": guess}[sys.argv[1]](*sys.argv[2:])
