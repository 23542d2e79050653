"""The storage SCP: C-ECHO and C-STORE. It hands over bytes, and never decodes them."""

import ipaddress
import logging
import select
import socket
import ssl
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from pydicom import uid
from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, build_context, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.presentation import PresentationContext
from pynetdicom.service_class import StorageServiceClass
from pynetdicom.sop_class import Verification, uid_to_service_class  # type: ignore[attr-defined]

from dicom_io.network.sockets import MAX_PDU_BYTES, quicken
from dicom_io.network.storing import Status, Storing

log = logging.getLogger(__name__)

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

LOSSLESS = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.JPEGLSLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEG2000Lossless,
    uid.RLELossless,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
]
SYNTAXES = [
    *LOSSLESS,
    *(uid.UID(syntax) for syntax in ALL_TRANSFER_SYNTAXES if syntax not in LOSSLESS),
]
"""In order of preference, so that no sender is asked to compress with loss."""
PERMANENT, BY_USER, CALLING_AE_UNKNOWN = 1, 1, 3
SLACK_BYTES = 4 << 20
READ_BYTES = 1 << 18
"""More than a TLS record, so that nothing waits unseen inside the TLS layer."""
AWAITING_REQUEST, ESTABLISHED, ASKED_TO_RELEASE = "Sta2", "Sta6", "Sta8"
WAIT_SECONDS = 0.02


@dataclass(frozen=True, kw_only=True)
class Door:
    """Where the listener listens, and whom it lets in."""

    host: str
    port: int
    ae_title: str
    callers: Sequence[tuple[str, Network | None]] = ()
    """Empty lets anyone in."""
    max_associations: int = 16
    max_object_bytes: int = 1 << 30
    tls: ssl.SSLContext | None = None

    def admits(self, ae_title: str, address: str) -> bool:
        ip = ipaddress.ip_address(address)
        ip = getattr(ip, "ipv4_mapped", None) or ip
        return not self.callers or any(
            ae_title == title and (network is None or ip in network)
            for title, network in self.callers
        )


class _Reader:
    """Reads a connection in place of pynetdicom, which would buffer any amount, 4 kB at a time."""

    def __init__(self, connection: socket.socket, limit: int) -> None:
        self.connection, self.limit, self.unanswered = connection, limit, 0
        self._buffer = bytearray()

    def __call__(self, count: int) -> bytearray:
        self.unanswered += count
        if count > SLACK_BYTES or self.unanswered > self.limit + SLACK_BYTES:
            log.warning("closed a connection that sent more than listener.max_object_mb")
            raise OSError("too much data")
        while len(self._buffer) < count:
            # A sender with Nagle's algorithm on would wait 40 ms for each delayed ACK.
            if hasattr(socket, "TCP_QUICKACK"):
                self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            if not (received := self.connection.recv(READ_BYTES)):
                break
            self._buffer += received
        data = self._buffer[:count]
        del self._buffer[:count]
        return data

    def has_data(self, wait_seconds: float) -> bool:
        if self._buffer or self.connection.fileno() < 0:
            return bool(self._buffer)
        return bool(select.select([self.connection], [], [], wait_seconds)[0])


@cache
def _context(sop_class: str) -> PresentationContext:
    """Senders offer dozens of classes, and pynetdicom validates each syntax of each anew."""
    context = build_context(sop_class, SYNTAXES[0])
    context._transfer_syntax = [*SYNTAXES]
    return context


def _wait_without_polling(association: Association, reader: _Reader) -> None:
    """Both of an association's threads would wake every millisecond, and hold up the others."""
    dul, dimse, ending = association.dul, association.dimse, threading.Event()
    read, next_message = dul._is_transport_event, dimse.get_msg

    def read_when_ready() -> bool:
        if dul.state_machine.current_state == ASKED_TO_RELEASE:
            ending.set()
        waits = dul.state_machine.current_state == ESTABLISHED and dul.event_queue.empty()
        if not reader.has_data(WAIT_SECONDS if waits else 0):
            return read()
        dul._read_pdu_data()
        return True

    def next_message_later(block: bool = False) -> Any:
        ending.wait(WAIT_SECONDS)
        return next_message(block)

    dul._is_transport_event, dimse.get_msg = read_when_ready, next_message_later  # type: ignore[method-assign]


def _end_if_unused(event: Event) -> None:
    """A port check would keep its place among the associations until the request timed out."""
    dul = event.assoc.dul
    if dul.state_machine.current_state == AWAITING_REQUEST:
        dul.to_user_queue.put(None)  # type: ignore[arg-type]


def _log_rejection(event: Event) -> None:
    reply, address = event.assoc.acceptor.primitive, event.assoc.requestor.address
    log.warning("rejected a caller: %s", reply and reply.reason_str, extra={"address": address})


class Listener:
    """`keep` gets a DICOM file and the caller's AE title. It answers once the file is safe."""

    def __init__(self, door: Door, keep: Callable[[bytes, str], Status]) -> None:
        self._door, self._keep = door, keep
        self._ae = AE(door.ae_title)
        self._ae.require_called_aet = True
        self._ae.maximum_associations = door.max_associations
        self._ae.maximum_pdu_size = MAX_PDU_BYTES
        self._ae.add_supported_context(Verification)
        handlers: list[evt.EventHandlerType] = [
            (evt.EVT_CONN_OPEN, self._on_open),
            (evt.EVT_REQUESTED, self._on_request),
            (evt.EVT_REJECTED, _log_rejection),
            (evt.EVT_CONN_CLOSE, _end_if_unused),
        ]
        self._server = self._ae.start_server(
            (door.host, door.port), block=False, ssl_context=door.tls, evt_handlers=handlers
        )
        if self._server is None or self._server.socket is None:
            raise RuntimeError("pynetdicom did not return its server")
        self._server.socket.listen(4 * door.max_associations)
        self.port: int = self._server.server_address[1]

    def stop(self) -> None:
        self._ae.shutdown()

    def _on_open(self, event: Event) -> None:
        quicken(event)
        association, connection = event.assoc, event.assoc.dul.socket
        if connection and connection.socket:
            connection.socket.settimeout(self._ae.network_timeout)
            reader = _Reader(connection.socket, self._door.max_object_bytes)
            storing = Storing(association, partial(self._store, association, reader))
            connection.recv, association.dimse.receive_primitive = reader, storing  # type: ignore[method-assign,assignment]
            _wait_without_polling(association, reader)

    def _on_request(self, event: Event) -> None:
        association = event.assoc
        request = association.requestor.primitive
        if request is None or not self._door.admits(
            request.calling_ae_title, association.requestor.address
        ):
            log.warning("rejected a caller", extra={"address": association.requestor.address})
            association.acse.send_reject(PERMANENT, BY_USER, CALLING_AE_UNKNOWN)
            association.kill()
            return
        asked = {context.abstract_syntax for context in association.requestor.requested_contexts}
        stored = [c for c in asked if c and uid_to_service_class(c) is StorageServiceClass]
        association.acceptor.supported_contexts = list(map(_context, [Verification, *stored]))

    def _store(self, association: Association, reader: _Reader, data: bytes) -> Status:
        reader.unanswered = 0
        if len(data) > self._door.max_object_bytes:
            log.warning("refused an object larger than listener.max_object_mb")
            return Status.OUT_OF_RESOURCES
        return self._keep(data, association.requestor.ae_title)
