"""Running NVFlare's server or client inside this process, under fedids's policy and out of sight."""

import contextlib
import logging
import os
import queue
import threading
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from nvflare.apis.event_type import EventType
from nvflare.apis.fl_component import FLComponent
from nvflare.fuel.f3.cellnet.core_cell import CoreCell
from nvflare.fuel.f3.cellnet.defs import ReturnCode
from nvflare.fuel.f3.cellnet.utils import make_reply

from fedids.sidecar.base.errors import Failure
from fedids.training.federation.gate import is_request
from fedids.training.federation.kit import PROJECT, kit_folder
from fedids.training.federation.roster import MAX_SITES

LOG = "transport.log"
MAX_MESSAGE_BYTES = 16 << 20

_started: "queue.SimpleQueue[Any]" = queue.SimpleQueue()
_prepared = threading.Event()


class Hook(FLComponent):  # type: ignore[misc]
    """The only component in a kit. NVFlare builds it by name, and it hands over the running engine."""

    def handle_event(self, event_type: str, fl_ctx: Any) -> None:
        if event_type == EventType.SYSTEM_BOOTSTRAP:
            _started.put(fl_ctx.get_engine())
            _prepared.wait()


class Running(NamedTuple):
    engine: Any
    thread: threading.Thread


@contextlib.contextmanager
def running(
    folder: Path, main: Callable[[Namespace], None], arguments: Namespace, prepare: Callable[[Any], None]
) -> Iterator[Running]:
    """Call one of NVFlare's main functions in a thread, once per process.

    `prepare` gets the engine before a site registers. Whatever NVFlare prints in the block is dropped, and
    its warnings go to a log in the kit.
    """
    kit = kit_folder(folder)
    _write_policy(kit)
    arguments.workspace = str(kit)
    arguments.set += ["secure_train=true", f"org={PROJECT}", "config_folder="]
    # It would open a loopback port without TLS for job processes, and there are none.
    CoreCell._create_internal_listener = lambda *_: None

    def run() -> None:
        try:
            main(arguments)
        except Exception:
            logging.getLogger(__name__).exception("stopped")
        _started.put(None)

    # Its own threads inherit `daemon`, so none of them outlives the command.
    thread = threading.Thread(target=run, daemon=True)
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        thread.start()
        if (started := _started.get()) is None:
            raise Failure(f"the network layer did not start; the reason is in {kit / LOG}")
        try:
            prepare(started)
            _prepared.set()
            yield Running(started, thread)
        finally:
            started.get_cell().core_cell.stop()


def guard(engine: Any, objection: Callable[[Any], str | None]) -> None:
    """Answer each unwanted request with the objection, and drop each unwanted reply."""

    def intercept(message: Any) -> Any:
        reason = objection(message)
        return make_reply(ReturnCode.UNAUTHENTICATED, error=reason) if reason else None

    cell = engine.get_cell().core_cell
    cell.set_message_interceptor(intercept)
    cell.add_incoming_filter("*", "*", lambda message: None if is_request(message) else intercept(message))


def _write_policy(kit: Path) -> None:
    """At every start, so that it is this version's: no job launcher, no log streaming, no rights."""
    hook = f"{Hook.__module__}.{Hook.__name__}"
    server = {"admin_storage": "transfer", "max_num_clients": 10 * MAX_SITES, "heart_beat_timeout": 60}
    log = {"class": "logging.handlers.RotatingFileHandler", "filename": LOG, "formatter": "dated"}
    files = {
        "resources": {
            "format_version": 2,
            "class_list_enforcement_mode": "enforce",
            "class_allow_list": [hook],
            "allow_log_streaming": False,
            "components": [{"id": PROJECT, "path": hook, "args": {}}],
            **({"servers": [server]} if (kit / "startup" / "fed_server.json").exists() else {}),
        },
        "authorization": {"format_version": "1.0", "permissions": {"lead": "none"}},
        "comm_config": {"allow_adhoc_conns": False, "streaming_max_blob_size": MAX_MESSAGE_BYTES},
        "log_config": {
            "version": 1,
            "disable_existing_loggers": False,
            "formatters": {"dated": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
            "handlers": {"file": log | {"maxBytes": 1 << 20, "backupCount": 1}},
            "root": {"level": "WARNING", "handlers": ["file"]},
        },
    }
    for name, content in files.items():
        (kit / "local" / f"{name}.json").write_bytes(msgspec.json.encode(content))
