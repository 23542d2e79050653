"""The storage and verification SCU."""

import ssl
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset, dcmread
from pydicom.filereader import read_file_meta_info
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, build_context, evt
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import SCP_SCU_RoleSelectionNegotiation
from pynetdicom.presentation import PresentationContext
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.status import code_to_category

from dicom_io.network.internals import keep_responses
from dicom_io.network.sockets import configure_socket
from dicom_io.tolerance import tolerant

UNCOMPRESSED = [ExplicitVRLittleEndian, ImplicitVRLittleEndian]
CONNECT_SECONDS = 10
CLASS_NOT_SUPPORTED = 0x0122


class Unreachable(Exception):
    """The connection could not be made, or broke. Nothing more can be sent on it."""


class NotSent(Unreachable):
    """The peer was not reached at all, so it has certainly received nothing."""


class Throttled(NotSent):
    """The peer has asked to be left alone for a while."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"it is busy, and asks for a pause of {seconds:.0f} s")
        self.seconds = seconds


class Rejected(Exception):
    """The peer will not take this object, or answer this query. It may still take others."""


class ClassRefused(Rejected):
    """The peer takes no object of this class, so trying again cannot help."""


@dataclass(frozen=True, kw_only=True)
class Peer:
    ae_title: str
    host: str
    port: int
    calling_ae_title: str
    timeout_seconds: float = 60
    tls: ssl.SSLContext | None = None


def decompressed(dataset: Dataset) -> Dataset:
    """The same instance, for a peer that does not take its compression."""
    dataset.decompress(generate_instance_uid=False)
    return dataset


class Connection:
    def __init__(self, association: Association) -> None:
        self._association = association

    def syntaxes(self, sop_class: str) -> set[UID]:
        """Those in which the peer takes this class."""
        accepted = self._association.accepted_contexts
        return {c.transfer_syntax[0] for c in accepted if c.abstract_syntax == sop_class}

    def store(self, path: Path) -> None:
        """A warning status means that the object was stored."""
        dataset: Dataset = dcmread(path)
        own, taken = dataset.file_meta.TransferSyntaxUID, self.syntaxes(dataset.SOPClassUID)
        if own not in taken and taken.isdisjoint(UNCOMPRESSED):
            raise ClassRefused(f"it does not accept {dataset.SOPClassUID.name}")
        if own not in taken and own.is_compressed:
            dataset = decompressed(dataset)
        if not self._association.is_established:
            raise Unreachable("it ended the association")
        status = self._association.send_c_store(dataset).get("Status")
        if status is None:
            raise Unreachable("it aborted, or did not answer in time")
        if status == CLASS_NOT_SUPPORTED:
            raise ClassRefused(f"it does not accept {dataset.SOPClassUID.name}")
        if code_to_category(status) not in ("Success", "Warning"):
            raise Rejected(f"it answered with status 0x{status:04X}")

    def echo(self) -> None:
        association = self._association
        if not association.is_established or association.send_c_echo().get("Status") != 0:
            raise Unreachable("it does not answer C-ECHO")


def contexts_for(paths: Iterable[Path]) -> list[PresentationContext]:
    """Each class uncompressed, and apart from that in the compression that its files have."""
    with tolerant():
        metas = map(read_file_meta_info, paths)
        kinds = sorted({(m.MediaStorageSOPClassUID, m.TransferSyntaxUID) for m in metas})
    classes = dict.fromkeys(sop_class for sop_class, _ in kinds)
    return [
        *(build_context(sop_class, [*UNCOMPRESSED]) for sop_class in classes),
        *(build_context(sop_class, syntax) for sop_class, syntax in kinds if syntax.is_compressed),
    ]


def _associate(
    peer: Peer,
    contexts: list[PresentationContext],
    roles: Sequence[SCP_SCU_RoleSelectionNegotiation],
) -> Association:
    ae = AE(peer.calling_ae_title)
    ae.connection_timeout = min(CONNECT_SECONDS, peer.timeout_seconds)
    ae.acse_timeout = ae.dimse_timeout = ae.network_timeout = peer.timeout_seconds
    try:
        association = ae.associate(
            peer.host,
            peer.port,
            contexts,
            peer.ae_title,
            ext_neg=[*roles],
            tls_args=(peer.tls, peer.host) if peer.tls else None,
            evt_handlers=[
                (evt.EVT_CONN_OPEN, configure_socket),
                (evt.EVT_CONN_OPEN, keep_responses),
            ],
        )
    except OSError as error:
        raise NotSent(f"its address cannot be used ({error})") from error
    if association.is_rejected:
        raise NotSent("it rejected the association; check both AE titles")
    if not (association.is_established or association.rejected_contexts):
        raise NotSent("no association could be made; check its address, port and TLS")
    return association


@contextmanager
def associated(
    peer: Peer,
    contexts: list[PresentationContext],
    roles: Sequence[SCP_SCU_RoleSelectionNegotiation] = (),
) -> Iterator[Association]:
    with tolerant():
        association = _associate(peer, contexts, roles)
        try:
            yield association
        except KeyboardInterrupt:  # a peer in mid-operation answers no request to release
            association.abort()
            raise
        finally:
            association.release()


@contextmanager
def connect(peer: Peer, contexts: list[PresentationContext]) -> Iterator[Connection]:
    with associated(peer, contexts) as association:
        yield Connection(association)


def echo(peer: Peer) -> None:
    with connect(peer, [build_context(Verification)]) as connection:
        connection.echo()
