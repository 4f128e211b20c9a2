"""The coordinator's end of the connections."""

import contextlib
import os
import socket
import threading
from argparse import Namespace
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from nvflare.apis.fl_constant import ReservedKey
from nvflare.apis.shareable import Shareable
from nvflare.apis.signal import Signal
from nvflare.private.fed.app.server import server_train

from fedids.sidecar.base.errors import Failure
from fedids.training.federation import engine, gate


class Server:
    def __init__(self, running: engine.Running) -> None:
        self._engine, self._thread = running

    def check(self) -> None:
        if not self._thread.is_alive():
            raise Failure(f"the network layer has stopped; the reason is in {engine.LOG}")

    def is_connected(self, site: str) -> bool:
        registered = self._engine.get_client_from_name(site) is not None
        return registered and bool(self._engine.get_cell().is_cell_connected(site))

    def ask(self, site: str, request: bytes, seconds: float) -> bytes | None:
        """The site's answer, or None if it is too slow. The wait also ends when its connection does."""
        give_up, done = Signal(), threading.Event()

        def watch() -> None:
            while self.is_connected(site):
                if done.wait(0.1):
                    return
            give_up.trigger(True)

        threading.Thread(target=watch, daemon=True).start()
        context = self._engine.new_context()
        context.put(ReservedKey.RUN_ABORT_SIGNAL, give_up, private=True, sticky=False)
        message = Shareable({gate.TOPIC: request})
        replies = self._engine.send_aux_request([site], gate.TOPIC, message, seconds, context, optional=True)
        done.set()
        answer = (replies or {}).get(site, {}).get(gate.TOPIC)
        return answer if isinstance(answer, bytes) else None


@contextlib.contextmanager
def serving(folder: Path, port: int, admitted: Callable[[], Collection[str]]) -> Iterator[Server]:
    def prepare(started: Any) -> None:
        engine.guard(started, lambda message: gate.coordinator_objection(message, admitted()))

    try:
        socket.create_server(("127.0.0.1", port)).close()  # NVFlare would retry for ever, in silence.
    except OSError as error:
        raise Failure(f"cannot listen for sites on port {port}: {os.strerror(error.errno or 0)}") from error
    arguments = Namespace(fed_server="fed_server.json", set=[])
    with engine.running(folder, server_train.main, arguments, prepare) as running:
        yield Server(running)
