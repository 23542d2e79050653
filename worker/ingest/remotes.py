"""Turns a configured source or destination into the archive that reaches it."""

import base64
import os

from dicom_io.network.archive import Archive
from dicom_io.network.dimse import DimseArchive
from dicom_io.network.send import Peer
from dicom_io.network.sockets import client_context
from dicom_io.network.web import WebArchive, WebPeer
from worker.settings import ConfigError, Settings
from worker.settings.pacs import Remote, Source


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
