"""Socket settings that both directions share."""

import socket
import ssl
from pathlib import Path
from typing import Any

from pynetdicom.events import Event

from dicom_io.network.internals import shorten_polling


def _socket(event: Event) -> socket.socket | None:
    connection = event.assoc.dul.socket
    return connection.socket if connection else None


def configure_socket(event: Event) -> None:
    """For `EVT_CONN_OPEN`. pynetdicom leaves Nagle's algorithm on, and would wait for ever on a
    peer that stops in the middle of a PDU."""
    if connection := _socket(event):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(event.assoc.network_timeout)
    shorten_polling(event)


def acknowledge_at_once(event: Event) -> None:
    """For `EVT_PDU_SENT`. A sender with Nagle's algorithm on waits 40 ms for each delayed ACK."""
    if (connection := _socket(event)) and hasattr(socket, "TCP_QUICKACK"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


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
