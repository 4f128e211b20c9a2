"""All that fedids takes from NVFlare beyond its documented classes and settings.

These names can change in any release of NVFlare. So the version is pinned, and each safeguard is tried out
at every start, before a site registers.
"""

import contextlib
import logging
import os
import socket
import stat
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import nvflare  # noqa: F401 (if it is missing altogether, the user gets the usual advice)
from nvflare.apis.fl_context import FLContext
from nvflare.apis.signal import Signal

from fedids.sidecar.base.errors import Failure
from fedids.training.federation.gate import TOPIC, Envelope, Purpose
from fedids.training.federation.kit import PROJECT

VERSION = "2.9.0"
WITHHELD = "withheld"

_HEARTBEAT_SECONDS = 2  # A restarted coordinator learns of a site by its next heartbeat.
_START_SECONDS = 60


class Unsupported(Failure):
    def __init__(self, problem: str) -> None:
        super().__init__(
            f"cannot start safely with the installed NVFlare: {problem}. "
            f"Run: pip install --force-reinstall --no-deps nvflare=={VERSION}"
        )


@contextlib.contextmanager
def _relying_on_nvflare() -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError, TypeError) as error:
        raise Unsupported(f"it lacks a part that fedids uses ({error})") from error


if version("nvflare") != VERSION:
    raise Unsupported(f"it is version {version('nvflare')}, and fedids needs {VERSION}")

with _relying_on_nvflare():
    from nvflare.fuel.f3.cellnet.defs import (
        CellChannel,
        CellChannelTopic,
        MessageHeaderKey,
        MessagePropKey,
        MessageType,
        ReturnCode,
    )
    from nvflare.fuel.f3.cellnet.utils import make_reply
    from nvflare.fuel.f3.endpoint import Endpoint
    from nvflare.fuel.f3.message import Message
    from nvflare.fuel.f3.streaming.stream_const import STREAM_CHANNEL, STREAM_DATA_TOPIC, StreamHeaderKey
    from nvflare.private.defs import CellMessageHeaderKeys
    from nvflare.private.fed import authenticator

    _STREAMED_CHANNEL, _STREAMED_TOPIC = StreamHeaderKey.CHANNEL, StreamHeaderKey.TOPIC
    _PURPOSES: dict[tuple[str, str], Purpose] = {
        (CellChannel.SERVER_MAIN, CellChannelTopic.Challenge): "membership",
        (CellChannel.SERVER_MAIN, CellChannelTopic.Register): "membership",
        (CellChannel.SERVER_MAIN, CellChannelTopic.HEART_BEAT): "membership",
        (CellChannel.AUX_COMMUNICATION, TOPIC): "request",
        (CellChannel.RETURN_ONLY, f"{CellChannel.AUX_COMMUNICATION}:{TOPIC}"): "answer",
    }


@_relying_on_nvflare()
def server_main(kit: Path) -> Callable[[], None]:
    """What the kit's start script would run as a process of its own."""
    from nvflare.private.fed.app.server import server_train

    return partial(server_train.main, _arguments(kit, fed_server="fed_server.json"))


@_relying_on_nvflare()
def client_main(kit: Path, site: str) -> Callable[[], None]:
    from nvflare.private.fed.app.client import client_train

    # NVFlare would look up this machine's own address and tell the coordinator. No setting stops that.
    authenticator._get_client_ip = lambda: WITHHELD
    if _registration(site).get_header(CellMessageHeaderKeys.CLIENT_IP) != WITHHELD:
        raise Unsupported("it would tell the coordinator this machine's own address")
    settings = f"uid={site}", f"heart_beat_interval={_HEARTBEAT_SECONDS}"
    return partial(client_train.main, _arguments(kit, *settings, fed_client="fed_client.json", local_rank=0))


def _arguments(kit: Path, *settings: str, **options: object) -> Namespace:
    usual = "secure_train=true", f"org={PROJECT}", "config_folder="
    return Namespace(workspace=str(kit), set=[*settings, *usual], **options)


def _registration(site: str) -> Any:
    """The message with which NVFlare would register this site. It is made, and sent nowhere."""
    made = []

    def keep(request: Any, **_: object) -> Any:
        made.append(request)
        return make_reply(ReturnCode.OK, body={CellMessageHeaderKeys.TOKEN: "none"})

    unused = dict.fromkeys(("expected_sp_identity", "root_cert_file", "private_key_file", "cert_file"), "")
    authenticator.Authenticator(
        SimpleNamespace(send_request=keep),
        PROJECT,
        site,
        client_type="regular",
        secure_mode=False,
        msg_timeout=0,
        retry_interval=0,
        timeout=1,
        **unused,
    ).authenticate(FLContext(), Signal())
    return made[0]


def listening_ports() -> set[int]:
    """The TCP ports on which this process listens."""
    ports = set()
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):  # It has been closed since.
            if not stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                continue
            with socket.socket(fileno=os.dup(descriptor)) as one:
                if one.family != socket.AF_UNIX and one.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                    ports.add(one.getsockname()[1])
    return ports


class Cell:
    """The messaging of a running NVFlare engine."""

    @_relying_on_nvflare()
    def __init__(self, engine: Any) -> None:
        self._cell = engine.get_cell().core_cell
        self._engine, self._has_link, self.stop = engine, self._cell.is_cell_connected, self._cell.stop
        # A site's cell starts in another thread, and until then has not made its listener.
        deadline = time.monotonic() + _START_SECONDS
        while not self._cell.running:
            if time.monotonic() > deadline:
                raise Failure(f"the network layer did not start within {_START_SECONDS} s")
            time.sleep(0.05)

    @_relying_on_nvflare()
    def is_connected(self, site: str) -> bool:
        return self._engine.get_client_from_name(site) is not None and self._has_link(site)

    @_relying_on_nvflare()
    def check_ports(self, expected: set[int]) -> None:
        if extra := listening_ports() - expected:
            raise Unsupported(f"it listens on port {min(extra)}, which fedids did not ask for")
        # A listener starts in a thread of its own, so on a busy machine its port may be yet to open.
        if not (url := str(self._cell.get_internal_listener_url())).startswith("shared-file:"):
            raise Unsupported(f"it listens on {url}, which fedids did not ask for")

    @_relying_on_nvflare()
    def on_error(self, callback: Callable[[str], None]) -> None:
        """Pass on the text of each error that the other end sends."""
        key = MessageHeaderKey.ERROR

        def listen(message: Any) -> None:
            if error := message.get_header(key):
                callback(error)

        self._cell.add_incoming_filter("*", "*", listen)

    @_relying_on_nvflare()
    def guard(self, rejection: Callable[[Envelope], str | None]) -> None:
        """Answer each unwanted request with the reason for its rejection, and drop each unwanted reply."""
        probes = [self._probe(MessageType.REQ), self._probe(MessageType.REPLY)]

        def intercept(message: Any) -> Any:
            reason = rejection(envelope(message))
            if reason and message in probes:
                probes.remove(message)
            return make_reply(ReturnCode.UNAUTHENTICATED, error=reason) if reason else None

        # The interceptor can answer, but sees only requests.
        self._cell.set_message_interceptor(intercept)
        self._cell.add_incoming_filter("*", "*", lambda m: None if envelope(m).is_request else intercept(m))
        logging.disable(logging.ERROR)  # A server that is still starting would log errors about them.
        try:
            for probe in tuple(probes):
                self._cell.process_message(Endpoint("nobody"), None, self._cell.APP_ID, probe)
        finally:
            logging.disable(logging.NOTSET)
        if probes:
            raise Unsupported("it lets messages past fedids's check of their sender")

    def _probe(self, kind: str) -> Any:
        """A message from a stranger, of a kind that NVFlare itself accepts from anybody."""
        key = MessageHeaderKey
        route = {key.ORIGIN: "nobody", key.DESTINATION: self._cell.get_fqcn(), key.MSG_TYPE: kind}
        return Message(route | {key.CHANNEL: CellChannel.SERVER_MAIN, key.TOPIC: CellChannelTopic.Challenge})


def envelope(message: Any) -> Envelope:
    header = message.get_header
    subject = header(MessageHeaderKey.CHANNEL), header(MessageHeaderKey.TOPIC)
    if subject == (STREAM_CHANNEL, STREAM_DATA_TOPIC):
        purpose = _PURPOSES.get((header(_STREAMED_CHANNEL), header(_STREAMED_TOPIC)), "other")
    else:
        purpose = "flow control" if subject[0] == STREAM_CHANNEL else _PURPOSES.get(subject, "other")
    return Envelope(
        certificate=message.get_prop(MessagePropKey.COMMON_NAME),
        origin=header(MessageHeaderKey.ORIGIN),
        destination=header(MessageHeaderKey.DESTINATION),
        is_request=header(MessageHeaderKey.MSG_TYPE) == MessageType.REQ,
        purpose=purpose,
    )
