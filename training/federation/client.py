"""A site's end of the connection. It only dials out, and only answers."""

import contextlib
import logging
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from nvflare.apis.shareable import Shareable

from fedids.training.federation import engine, gate, internals
from fedids.training.federation.enrolment import Identity
from fedids.training.federation.kit import kit_folder

log = logging.getLogger(__name__)


class Client:
    def __init__(self, answer: Callable[[bytes], bytes]) -> None:
        self._answer = answer
        self.is_running: Callable[[], bool] = lambda: False
        self.last_asked: float | None = None
        self.is_revoked = False

    def prepare(self, started: engine.Running) -> None:
        started.cell.guard(gate.site_rejection)
        started.cell.on_error(self._note_error)
        started.engine.register_aux_message_handler(gate.TOPIC, self._handle)

    def _note_error(self, error: str) -> None:
        if error == gate.NOT_A_MEMBER:
            self.is_revoked = True

    def _handle(self, topic: str, request: Any, fl_ctx: Any) -> Any:
        self.last_asked = time.monotonic()
        try:
            return Shareable({topic: self._answer(request[topic])})
        except Exception as error:  # NVFlare logs it, and tells the coordinator only that there was one.
            log.error(f"This site could not answer the coordinator: {error!r}")
            raise


@contextlib.contextmanager
def connecting(folder: Path, site: Identity, answer: Callable[[bytes], bytes]) -> Iterator[Client]:
    client, kit = Client(answer), kit_folder(folder)
    with engine.running(kit, internals.client_main(kit, site.name), client.prepare) as running:
        client.is_running = running.thread.is_alive
        yield client


def diagnose(folder: Path, site: Identity) -> str:
    """Why the coordinator is silent, as far as a handshake of our own can tell."""
    startup = kit_folder(folder) / "startup"
    context = ssl.create_default_context(cafile=startup / "rootCA.pem")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.load_cert_chain(startup / "client.crt", startup / "client.key")
    try:
        with socket.create_connection((site.host, site.port), 5) as plain:
            context.wrap_socket(plain, server_hostname=site.host).close()
    except ssl.SSLCertVerificationError as error:
        return f"what answers there is not this federation's coordinator ({error.verify_message})"
    except OSError as error:
        return error.strerror or "no answer; is the port open in the firewall?"
    return "it answers, but has not registered this site yet"
