"""Socket settings that both directions share."""

import socket
import ssl
from pathlib import Path
from typing import Any

from pynetdicom import _config
from pynetdicom.events import Event

POLL_SECONDS = 0.0002
MAX_PDU_BYTES = 1 << 20

_config.LOG_HANDLER_LEVEL = "none"
_config.ENFORCE_UID_CONFORMANCE = False


def quicken(event: Event) -> None:
    """pynetdicom leaves Nagle's algorithm on, and sleeps a millisecond between PDUs."""
    connection = event.assoc.dul.socket
    if connection and connection.socket:
        connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    event.assoc.dul._run_loop_delay = POLL_SECONDS


def keep_responses(event: Event) -> None:
    """A requestor's idle thread can take a quick response from the call that waits for it."""
    dimse, next_message = event.assoc.dimse, event.assoc.dimse.get_msg
    dimse.get_msg = lambda block=False: next_message(True) if block else (None, None)  # type: ignore[method-assign]


class _LateHandshake(ssl.SSLContext):
    """Shakes hands on the association's thread, so that a silent peer holds up no other."""

    def wrap_socket(self, sock: socket.socket, *args: Any, **kwargs: Any) -> ssl.SSLSocket:
        return super().wrap_socket(sock, server_side=True, do_handshake_on_connect=False)


def server_context(certificate: Path, key: Path, ca: Path) -> ssl.SSLContext:
    context = _LateHandshake(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.load_verify_locations(ca)
    context.verify_mode = ssl.CERT_REQUIRED
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    return context


def client_context(ca: Path, certificate: Path | None, key: Path | None) -> ssl.SSLContext:
    """The peer's certificate must name the host that is dialled."""
    context = ssl.create_default_context(cafile=ca)
    if certificate:
        context.load_cert_chain(certificate, key)
    return context
