"""Fetches studies from a source. What is here already tells where to go on after a break."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum

from db import chain
from db.queue import arrivals, jobs, pulls
from db.queue.pulls import Origin
from db.queue.requests import LIVE, Analyse, Batch
from dicom_io.network.archive import nothing
from dicom_io.network.send import Rejected, Throttled, Unreachable
from dicom_io.network.status import Status
from dicom_io.reading.header import Header
from worker.ingest.intake import Intake
from worker.ingest.remotes import archive_of
from worker.ingest.search import ListedSeries, ListedStudy, Query, find_studies, list_series
from worker.settings.pacs import Source
from worker.site import Site
from worker.ticker import Ticker

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 600
"""How long a source that has answered once may be away, or busy."""
PAUSES_SECONDS = (1, 2, 4)
"""Between tries that bring nothing, while the source is there."""
MOVE_HINT = "for C-MOVE the listener must run, and be known to it: see the listener's log"


class Fate(StrEnum):
    FETCHED = "fetched"
    HERE = "here already"
    NO_CINE = "without a cine"
    INCOMPLETE = "incomplete"


@dataclass(frozen=True)
class Pulled:
    fate: Fate
    instances: int = 0
    """How many are new."""
    problem: str = ""


@dataclass(kw_only=True)
class _Progress:
    study: ListedStudy
    request: Analyse
    """What its images ask for as they come. Only a whole study asks to be delivered."""
    kept: set[str] = field(default_factory=set)
    retrieved: set[ListedSeries] = field(default_factory=set)
    moves: bool = False
    problem: str = ""

    def lacks(self, series: ListedSeries) -> bool:
        """Not every note is kept, so those are asked for once."""
        missing = not series.sop_uids <= self.kept
        if series in self.retrieved:
            return missing and not series.is_note
        return missing or not series.exact

    def shortfall(self, listing: list[ListedSeries]) -> int:
        """Where the source lists no instances, its count is all that tells of missing ones."""
        images = [series for series in listing if not series.is_note]
        expected = sum(len(series.sop_uids) or int(series.count or 0) for series in images)
        return max(expected - len(self.kept), 0)

    def wants(self, header: Header) -> bool:
        """After a merge, an archive may list a study under one patient and send another's files."""
        if header.text("StudyInstanceUID") != self.study.uid:
            self.problem = "it sent another study than was asked for"
        elif self.study.patient_id not in ("", header.text("PatientID")):
            self.problem = "its files name another PatientID than its index does"
        else:
            return header.uid("SOPInstanceUID") not in self.kept
        return False


def _contents(study: ListedStudy, listing: list[ListedSeries]) -> str:
    return chain.digest(study.patient_id, [(s.uid, s.count, sorted(s.sop_uids)) for s in listing])


class Puller:
    """`say` gets word of each wait. `Unreachable` means that the source has stayed away."""

    def __init__(self, site: Site, source: Source, say: Callable[[str], None] = log.info) -> None:
        self._site, self._source, self._say = site, source, say
        self._archive, self._intake = archive_of(source, site.settings), Intake(site)
        self._next_start = 0.0

    def search(self, query: Query) -> list[ListedStudy]:
        """It does not wait for a source that cannot be reached: its address may be wrong."""
        description = self._source.study_description
        return self._unthrottled(lambda: find_studies(self._archive, query, description))

    def listing(self, study: ListedStudy) -> list[ListedSeries]:
        return self._patiently(lambda: list_series(self._archive, study))

    def is_news(self, study: ListedStudy, listing: list[ListedSeries]) -> bool:
        with self._site.database.read() as session:
            return not pulls.was_fetched(session, study.uid, _contents(study, listing))

    def pull(
        self, study: ListedStudy, request: Analyse, listing: list[ListedSeries] | None = None
    ) -> Pulled:
        try:
            listing = self.listing(study) if listing is None else listing
            return self._pull(study, request, listing) if listing else Pulled(Fate.NO_CINE)
        except Rejected as error:
            return Pulled(Fate.INCOMPLETE, problem=str(error))

    def _pull(self, study: ListedStudy, request: Analyse, listing: list[ListedSeries]) -> Pulled:
        progress = _Progress(study=study, request=LIVE if request == LIVE else Batch())
        self._count(progress)
        before, complete = len(progress.kept), not any(map(progress.lacks, listing))
        last = self.listing(study) if complete else listing
        if any(map(progress.lacks, last)):
            last = self._fetch(progress, last)
        new = max(len(progress.kept) - before, 0)
        if any(map(progress.lacks, last)) or progress.shortfall(last):
            return Pulled(Fate.INCOMPLETE, new, self._give_up(progress, last))
        settled = last == listing and all(series.exact for series in last)
        with self._site.database.write() as session:
            pulls.release(session, study.uid, _contents(study, last))
            here = pulls.studies_of(session, study.uid, study.patient_id)
            asked = [n for n in here if request != LIVE and arrivals.ask(session, n, request)]
            for study_id in asked if settled else ():
                jobs.enqueue_quiet_study(session, study_id, timedelta(0))
        return Pulled(Fate.FETCHED if new else Fate.HERE, new)

    def _give_up(self, progress: _Progress, listing: list[ListedSeries]) -> str:
        """After a C-MOVE that it confirmed, images may yet come, and must not pass for live."""
        if not (progress.moves and progress.retrieved and progress.request != LIVE):
            with self._site.database.write() as session:
                pulls.release(session, progress.study.uid, None)
        listed = {each for series in filter(progress.lacks, listing) for each in series.sop_uids}
        count = len(listed - progress.kept) or progress.shortfall(listing)
        why = progress.problem or "it left them out, or they were damaged"
        hint = f"; {MOVE_HINT}" if progress.moves else ""
        return f"{count or 'some'} instance(s) did not come: {why}{hint}"

    def _fetch(self, progress: _Progress, listing: list[ListedSeries]) -> list[ListedSeries]:
        """Returns what the source lists afterwards."""
        time.sleep(max(self._next_start - time.monotonic(), 0))
        self._next_start = time.monotonic() + 60 / self._source.studies_per_minute
        progress.moves = self._patiently(self._archive.retrieval) == "C-MOVE"
        study, mover = progress.study, self._source.ae_title if progress.moves else None
        with self._site.database.write() as session:
            pulls.hold(session, study.uid, study.patient_id, progress.request, mover)

        def renew() -> None:
            with self._site.database.write() as session:
                pulls.renew(session, study.uid)

        pauses = list(PAUSES_SECONDS)
        with Ticker("pull hold", pulls.HOLD.total_seconds() / 4, renew, wait_first=True):
            while lacking := [*filter(progress.lacks, listing)]:
                before = len(progress.kept)
                for series in lacking:
                    self._retrieve(progress, series)
                listing = self.listing(progress.study)
                self._count(progress)
                if len(progress.kept) == before and any(map(progress.lacks, listing)):
                    if not pauses:
                        break
                    time.sleep(pauses.pop(0))
                    self._count(progress)
        return listing

    def _count(self, progress: _Progress) -> None:
        study = progress.study
        with self._site.database.read() as session:
            here = pulls.studies_of(session, study.uid, study.patient_id)
            progress.kept = pulls.kept_uids(session, here)

    def _retrieve(self, progress: _Progress, series: ListedSeries) -> None:
        def keep(data: bytes) -> None:
            if len(data) > self._site.settings.listener.max_object_mb * 1e6:
                progress.problem = "an object is larger than listener.max_object_mb"
                return
            sender = self._source.ae_title
            status = self._intake.take(
                data, sender, progress.request, origin=Origin.FETCHED, wanted=progress.wants
            )
            if status is Status.OUT_OF_RESOURCES:
                raise OSError("the disk is nearly full or the database is away")

        try:
            self._unthrottled(lambda: self._archive.retrieve(progress.study.uid, series.uid, keep))
        except Rejected as error:
            progress.problem = str(error)
        except Unreachable as error:
            progress.problem = str(error)
            self._await_source()
        else:
            progress.retrieved.add(series)

    def _unthrottled[T](self, call: Callable[[], T]) -> T:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return call()
            except Throttled as error:
                if time.monotonic() + error.seconds > deadline:
                    raise
                self._say(f"Waiting for {self._source.ae_title}: {error}.")
                time.sleep(max(error.seconds, PAUSES_SECONDS[0]))

    def _patiently[T](self, call: Callable[[], T]) -> T:
        """A query that fails each time, while the source answers others, is `Rejected`."""
        for _ in PAUSES_SECONDS:
            try:
                return self._unthrottled(call)
            except Throttled:
                raise
            except Unreachable as error:
                problem = str(error)
                self._await_source()
        raise Rejected(problem)

    def _await_source(self) -> None:
        deadline, told = time.monotonic() + PATIENCE_SECONDS, False
        while True:
            time.sleep(PAUSES_SECONDS[0])
            try:
                self._unthrottled(lambda: self._archive.find("STUDY", nothing(), ()))
            except Unreachable as error:
                if isinstance(error, Throttled) or time.monotonic() > deadline:
                    raise
                if not told:
                    self._say(f"Waiting for {self._source.ae_title}: {error}.")
                told = True
            else:
                return
