"""The storage SCP: C-ECHO and C-STORE. It hands over bytes, and never decodes them."""

import ipaddress
import logging
import socket
import ssl
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import cast

from pydicom import uid
from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, build_context, evt
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.events import Event
from pynetdicom.pdu_primitives import SOPClassCommonExtendedNegotiation
from pynetdicom.presentation import PresentationContext
from pynetdicom.service_class import ServiceClass, StorageServiceClass
from pynetdicom.sop_class import Verification, uid_to_service_class  # type: ignore[attr-defined]

from dicom_io.network.admission import Admission
from dicom_io.network.guards import FragmentGuard, SizeGuard
from dicom_io.network.internals import end_if_unused
from dicom_io.network.sockets import acknowledge_at_once, configure_socket
from dicom_io.network.status import Status
from dicom_io.tolerance import tolerant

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
CALLING_AE_UNKNOWN, LOCAL_LIMIT_EXCEEDED = (1, 1, 3), (2, 3, 2)
"""The result, source and reason of a rejection (PS3.8, table 9-21)."""
MAX_PDU_BYTES = 1 << 20
MOVE_ID = 0xC1BE
"""The message id of our C-MOVEs, which an archive repeats in each C-STORE (PS3.7, 9.1.1.1).
Other programs count from 1, and may call under our title."""

Receive = Callable[[bytes, str], Status]


@dataclass(frozen=True, kw_only=True)
class Acceptor:
    """The application entity that accepts associations: where, and from whom."""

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


def _is_kept(sop_class: str) -> bool:
    return uid_to_service_class(sop_class) is StorageServiceClass


def _is_discarded(sop_class: str) -> bool:
    """Private, retired and patientless classes. Some senders give up if one is rejected."""
    service = uid_to_service_class(sop_class)
    stored = service is ServiceClass or issubclass(service, StorageServiceClass)
    return stored and not _is_kept(sop_class)


def _supported(requested: list[PresentationContext]) -> list[PresentationContext]:
    offers: dict[str, list[uid.UID]] = defaultdict(list)
    for context in requested:
        offers[context.abstract_syntax or ""] += context.transfer_syntax
    supported = []
    for sop_class, offered in offers.items():
        if sop_class == Verification or _is_kept(sop_class):
            known = [syntax for syntax in SYNTAXES if syntax in offered]
            supported.append(build_context(sop_class, [*(known or LOSSLESS)]))
        elif sop_class and _is_discarded(sop_class):
            supported.append(build_context(sop_class, [*offered]))
    return supported


def _serve_as_storage(event: Event) -> dict[str, SOPClassCommonExtendedNegotiation]:
    """Tells pynetdicom, for this association alone, the service of classes that it lacks."""
    items = {}
    for context in event.assoc.acceptor.supported_contexts:
        if (sop_class := context.abstract_syntax) and _is_discarded(sop_class):
            item = items[str(sop_class)] = SOPClassCommonExtendedNegotiation()
            item.sop_class_uid, item.service_class_uid = sop_class, uid.UID(StorageServiceClass.uid)
    return items


def _log_rejection(event: Event) -> None:
    reply, address = event.assoc.acceptor.primitive, event.assoc.requestor.address
    log.warning("rejected a caller: %s", reply and reply.reason_str, extra={"address": address})


def _reject(association: Association, reply: tuple[int, int, int], why: str) -> None:
    log.warning("rejected a caller: %s", why, extra={"address": association.requestor.address})
    association.acse.send_reject(*reply)
    association.kill()


class Listener:
    """`keep` gets a DICOM file and the caller's AE title. It answers once the file is safe.

    `keep_moved` gets instead those that are marked as the answer to a C-MOVE of ours.
    """

    def __init__(
        self, acceptor: Acceptor, keep: Receive, keep_moved: Receive | None = None
    ) -> None:
        self._acceptor, self._keep, self._keep_moved = acceptor, keep, keep_moved or keep
        self._admission = Admission(acceptor.max_associations)
        ae = AE(acceptor.ae_title)
        ae.require_called_aet = True
        ae.maximum_associations = sys.maxsize  # it would count silent connections too
        ae.maximum_pdu_size = MAX_PDU_BYTES
        ae.add_supported_context(Verification)
        handlers: list[evt.EventHandlerType] = [
            (evt.EVT_CONN_OPEN, self._admission.opened),
            (evt.EVT_CONN_OPEN, configure_socket),
            (evt.EVT_CONN_OPEN, self._guard),
            (evt.EVT_PDU_SENT, acknowledge_at_once),
            (evt.EVT_REQUESTED, self._on_request),
            (evt.EVT_SOP_COMMON, _serve_as_storage),
            (evt.EVT_REJECTED, _log_rejection),
            (evt.EVT_C_STORE, self._on_store),
            (evt.EVT_CONN_CLOSE, end_if_unused),
            (evt.EVT_CONN_CLOSE, self._admission.closed),
        ]
        with ExitStack() as running:
            running.enter_context(tolerant())
            running.callback(ae.shutdown)
            running.callback(self._admission.stop)
            server = ae.start_server(
                (acceptor.host, acceptor.port),
                block=False,
                ssl_context=acceptor.tls,
                evt_handlers=handlers,
            )
            if server is None or server.socket is None:
                raise RuntimeError("pynetdicom did not return its server")
            server.socket.listen(socket.SOMAXCONN)
            self.port: int = server.server_address[1]
            self._running = running.pop_all()

    def stop(self) -> None:
        self._running.close()

    def _guard(self, event: Event) -> None:
        SizeGuard(event, self._acceptor.max_object_bytes)
        FragmentGuard(event)

    def _on_request(self, event: Event) -> None:
        association = event.assoc
        request, address = association.requestor.primitive, association.requestor.address
        if request is None or not self._acceptor.admits(request.calling_ae_title, address):
            _reject(association, CALLING_AE_UNKNOWN, "it is not in listener.allowed_callers")
        elif not self._admission.admit(association):
            _reject(association, LOCAL_LIMIT_EXCEEDED, "listener.max_associations is reached")
        else:
            requested = association.requestor.requested_contexts
            association.acceptor.supported_contexts = _supported(requested)

    def _answers_our_move(self, event: Event) -> bool:
        request = cast(C_STORE, event.request)
        mark = request.MoveOriginatorApplicationEntityTitle, request.MoveOriginatorMessageID
        return mark == (self._acceptor.ae_title, MOVE_ID)

    def _on_store(self, event: Event) -> Status:
        if _is_discarded(event.context.abstract_syntax):
            return Status.SUCCESS
        data = event.encoded_dataset()
        if len(data) > self._acceptor.max_object_bytes:
            log.warning("refused an object larger than listener.max_object_mb")
            return Status.OUT_OF_RESOURCES
        keep = self._keep_moved if self._answers_our_move(event) else self._keep
        try:
            return keep(data, event.assoc.requestor.ae_title)
        except Exception:  # pynetdicom's own log of it is silenced
            log.exception("could not keep an instance")
            return Status.OUT_OF_RESOURCES
