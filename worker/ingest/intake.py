"""Takes in DICOM files, from the listener or from an archive."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from sqlalchemy.exc import SQLAlchemyError

from db.queue.arrivals import Arrival, record_instance, record_usual
from db.queue.pulls import Origin
from db.queue.requests import LIVE, Analyse
from dicom_io.network.status import Status
from dicom_io.reading.files import is_own, read_identity, read_start
from dicom_io.reading.header import DAMAGED, Header, raise_if_failure
from dicom_io.reading.rejections import note_in
from worker.site import Site
from worker.store import Staged

log = logging.getLogger(__name__)

NAMING = ("SOPInstanceUID", "StudyInstanceUID", "PatientID")
"""Any bytes parse as some dataset. One with none of these is not DICOM."""


@dataclass
class _Batch:
    files: dict[Arrival, Staged] = field(default_factory=dict)
    recorded: Future[set[Arrival]] = field(default_factory=Future)


class Intake:
    """Files that arrive during one commit share the next, so senders do not queue for the disk."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._batch = _Batch()
        self._joining, self._committing = threading.Lock(), threading.Lock()

    def take(
        self,
        data: bytes,
        sender: str,
        request: Analyse = LIVE,
        *,
        origin: Origin = Origin.UNASKED,
        wanted: Callable[[Header], bool] = lambda _: True,
    ) -> Status:
        """Succeeds only once both the file and its row would survive a power cut.

        An instance that is not `wanted` is acknowledged and discarded.
        """
        site = self._site
        try:
            if site.store.free_bytes() - len(data) < site.settings.listener.min_free_mb * 1e6:
                log.error("refused an instance: the disk has less than listener.min_free_mb left")
                return Status.OUT_OF_RESOURCES
            return self._keep(data, sender, request, origin, wanted)
        except OSError, MemoryError, SQLAlchemyError:
            log.exception("could not keep an instance")
            return Status.OUT_OF_RESOURCES

    def _keep(
        self,
        data: bytes,
        sender: str,
        request: Analyse,
        origin: Origin,
        wanted: Callable[[Header], bool],
    ) -> Status:
        with self._site.store.stage(data) as file:
            try:
                header = read_start(file.path)
                note = note_in(file.path, header)
            except DAMAGED as error:
                raise_if_failure(error)
                is_dicom = False
            else:
                is_dicom = any(map(header.text, NAMING))
            if not is_dicom:
                log.warning("refused an instance whose header cannot be parsed")
                return Status.CANNOT_UNDERSTAND
            if is_own(header) or not wanted(header):
                return Status.SUCCESS
            if note and not note.sop_uids:
                return Status.SUCCESS
            arrival = Arrival(
                identity=vars(read_identity(header)),
                sha256=file.sha256,
                sop_uid=header.uid("SOPInstanceUID"),
                size=len(data),
                sender=sender,
                origin=origin,
                rejection_code=note.code if note else "",
                rejected_uids=note.sop_uids if note else frozenset(),
            )
            is_usual = not note and request == LIVE and origin is Origin.UNASKED
            if not (is_usual and self._record_with_others(arrival, file)):
                with self._site.database.write() as session:
                    if record_instance(session, arrival, request):
                        self._site.store.admit(file)
                    else:
                        log.warning("discarded a moved instance of another patient or study")
        return Status.SUCCESS

    def _record_with_others(self, arrival: Arrival, file: Staged) -> bool:
        with self._joining:
            batch = self._batch
            leads = not batch.files
            batch.files[arrival] = file
        if leads:
            with self._committing:
                with self._joining:
                    self._batch = _Batch()
                try:
                    batch.recorded.set_result(self._commit(batch.files))
                except Exception as error:
                    batch.recorded.set_exception(error)
        return arrival in batch.recorded.result()

    def _commit(self, files: dict[Arrival, Staged]) -> set[Arrival]:
        with self._site.database.write() as session:
            recorded = record_usual(session, files)
            self._site.store.admit(*(files[arrival] for arrival in recorded))
        return recorded
