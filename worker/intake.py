"""Takes in one DICOM file, from the listener or from an archive."""

import logging
from dataclasses import asdict
from typing import Any

from sqlalchemy.exc import SQLAlchemyError

from db.arrivals import Arrival, record_instance
from dicom_io.reading.files import is_own, open_dataset, read_identity
from dicom_io.reading.header import DAMAGED, Header
from dicom_io.receive import Status
from worker.site import Site

log = logging.getLogger(__name__)


def take_in(site: Site, data: bytes, sender: str, request: dict[str, Any] | None = None) -> Status:
    """Succeeds only once both the file and its row would survive a power cut."""
    try:
        if site.store.free_bytes() - len(data) < site.settings.listener.min_free_mb * 1e6:
            log.error("refused an instance: the disk has less than listener.min_free_mb left")
            return Status.OUT_OF_RESOURCES
        return _keep(site, data, sender, request or {})
    except (OSError, SQLAlchemyError):
        log.exception("could not keep an instance")
        return Status.OUT_OF_RESOURCES


def _keep(site: Site, data: bytes, sender: str, request: dict[str, Any]) -> Status:
    with site.store.stage(data) as file:
        try:
            header = Header(open_dataset(file.path))
        except DAMAGED:
            log.warning("refused an instance whose header cannot be parsed")
            return Status.CANNOT_UNDERSTAND
        if is_own(header):
            return Status.SUCCESS
        identity, sop_uid = asdict(read_identity(header)), header.uid("SOPInstanceUID")
        arrival = Arrival(sha256=file.sha256, sop_uid=sop_uid, size=len(data), sender=sender)
        with site.database.write() as session:
            record_instance(session, identity, arrival, request)
            site.store.admit(file)
    return Status.SUCCESS
