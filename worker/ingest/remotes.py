"""Turns a configured source or destination into the archive that reaches it, and tries it."""

import base64
import os

from pydicom import uid

from dicom_io.network.archive import Archive, nothing
from dicom_io.network.dimse import DimseArchive
from dicom_io.network.send import Peer, Rejected, Unreachable
from dicom_io.network.sockets import client_context
from dicom_io.network.web import WebArchive, WebPeer
from dicom_io.selection.grouping import grouped
from worker.settings import ConfigError, Settings
from worker.settings.pacs import Destination, Remote, Source

CLASSES = {
    "seg": uid.SegmentationStorage,
    "slice_seg": uid.SegmentationStorage,
    "sr": uid.Comprehensive3DSRStorage,
    "map": uid.ParametricMapStorage,
    "summary": uid.SecondaryCaptureImageStorage,
    "pdf": uid.EncapsulatedPDFStorage,
    "movie": uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    "rejection": uid.KeyObjectSelectionDocumentStorage,
}


class Fault(Exception):
    """Its message says how to mend it."""


def _secret(remote: Remote, variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip("\r\n")):
        raise ConfigError(f"{remote.ae_title} needs the environment variable {variable}.")
    return value


def _authorization(remote: Remote) -> str | None:
    if remote.token_env:
        token = _secret(remote, remote.token_env).strip()
        if not (token.isascii() and token.isprintable()):
            raise ConfigError(f"{remote.token_env} must hold a token, on one line.")
        return f"Bearer {token}"
    if remote.password_env:
        pair = f"{remote.user}:{_secret(remote, remote.password_env)}"
        return f"Basic {base64.b64encode(pair.encode()).decode()}"
    return None


def archive_of(remote: Remote, settings: Settings) -> Archive:
    tls, timeout = remote.tls, remote.timeout_seconds
    if remote.url:
        files, proof = tls.model_dump() if tls else {}, _authorization(remote)
        return WebArchive(
            WebPeer(url=remote.url, timeout_seconds=timeout, authorization=proof, **files)
        )
    peer = Peer(
        ae_title=remote.ae_title,
        host=remote.host or "",
        port=remote.port or 0,
        calling_ae_title=settings.listener.ae_title,
        timeout_seconds=timeout,
        tls=client_context(tls.ca, tls.certificate, tls.key) if tls else None,
    )
    return DimseArchive(peer, remote.retrieve if isinstance(remote, Source) else "auto")


def _destination(destination: Destination, settings: Settings) -> str:
    by_class = grouped(sorted(destination.kinds), CLASSES.__getitem__)
    kinds = {CLASSES[names[0]]: " and ".join(names) for names in by_class}
    refused = archive_of(destination, settings).refused_classes(kinds)
    if refused is None:
        return f"{destination.address} answers QIDO-RS; STOW-RS cannot be asked what it takes"
    if refused:
        names = ", ".join(f"{kind} ({c.name})" for c, kind in kinds.items() if c in refused)
        raise Fault(
            f"{destination.address} does not take {names}. Allow that in the PACS, or take it out "
            "of this destination's objects or rejection_notes."
        )
    return f"{destination.address} answers C-ECHO, and takes {', '.join(kinds.values())}"


def _source(source: Source, settings: Settings) -> str:
    archive = archive_of(source, settings)
    archive.find("STUDY", nothing(), ())
    if source.url:
        return f"{source.address} answers QIDO-RS"
    return f"{source.address} answers C-FIND, and offers {archive.retrieval()}"


def probe(remote: Destination | Source, settings: Settings) -> str:
    """Says what it offers, or raises a `Fault`. It stores and fetches nothing."""
    try:
        if isinstance(remote, Source):
            return _source(remote, settings)
        return _destination(remote, settings)
    except ConfigError as error:
        raise Fault(str(error)) from None
    except (OSError, Unreachable, Rejected) as error:
        task = "query and retrieve" if isinstance(remote, Source) else "store"
        who = "cinebeat" if remote.url else settings.listener.ae_title
        remedy = f"Check that it is running, and lets {who} {task}."
        raise Fault(f"{remote.address}: {str(error).rstrip('.')}. {remedy}") from None
