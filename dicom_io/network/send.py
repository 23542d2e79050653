"""The storage and verification SCU."""

import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydicom import dcmread
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, build_context, evt
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.status import code_to_category

from dicom_io.network.internals import keep_responses
from dicom_io.network.sockets import configure_socket
from dicom_io.tolerance import tolerant

UNCOMPRESSED = [ExplicitVRLittleEndian, ImplicitVRLittleEndian]
CONNECT_SECONDS = 10


class Unreachable(Exception):
    """The association could not be made, or broke. Nothing more can be sent on it."""


class Rejected(Exception):
    """The peer will not take this object. It may still take others."""


@dataclass(frozen=True, kw_only=True)
class Peer:
    ae_title: str
    host: str
    port: int
    calling_ae_title: str
    timeout_seconds: float = 60
    tls: ssl.SSLContext | None = None


class Connection:
    def __init__(self, association: Association) -> None:
        self._association = association

    def store(self, path: Path) -> None:
        """A warning status means that the object was stored."""
        dataset = dcmread(path)
        if dataset.SOPClassUID not in {
            c.abstract_syntax for c in self._association.accepted_contexts
        }:
            raise Rejected(f"it does not accept {dataset.SOPClassUID.name}")
        if not self._association.is_established:
            raise Unreachable("it ended the association")
        status = self._association.send_c_store(dataset).get("Status")
        if status is None:
            raise Unreachable("it aborted, or did not answer in time")
        if code_to_category(status) not in ("Success", "Warning"):
            raise Rejected(f"it answered with status 0x{status:04X}")

    def echo(self) -> None:
        association = self._association
        if not association.is_established or association.send_c_echo().get("Status") != 0:
            raise Unreachable("it does not answer C-ECHO")


def result_contexts(sop_classes: Iterable[str]) -> list[PresentationContext]:
    return [build_context(sop_class, [*UNCOMPRESSED]) for sop_class in sorted(set(sop_classes))]


def _associate(peer: Peer, contexts: list[PresentationContext]) -> Association:
    ae = AE(peer.calling_ae_title)
    ae.connection_timeout = min(CONNECT_SECONDS, peer.timeout_seconds)
    ae.acse_timeout = ae.dimse_timeout = ae.network_timeout = peer.timeout_seconds
    try:
        association = ae.associate(
            peer.host,
            peer.port,
            contexts,
            peer.ae_title,
            tls_args=(peer.tls, peer.host) if peer.tls else None,
            evt_handlers=[
                (evt.EVT_CONN_OPEN, configure_socket),
                (evt.EVT_CONN_OPEN, keep_responses),
            ],
        )
    except OSError as error:
        raise Unreachable(f"its address cannot be used ({error})") from error
    if association.is_rejected:
        raise Unreachable("it rejected the association; check both AE titles")
    if not (association.is_established or association.rejected_contexts):
        raise Unreachable("no association could be made; check its address, port and TLS")
    return association


@contextmanager
def connect(peer: Peer, contexts: list[PresentationContext]) -> Iterator[Connection]:
    with tolerant():
        association = _associate(peer, contexts)
        try:
            yield Connection(association)
        finally:
            association.release()


def echo(peer: Peer) -> None:
    with connect(peer, [build_context(Verification)]) as connection:
        connection.echo()
