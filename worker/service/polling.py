"""What the service fetches from a source: orders, missed studies, and previous ones."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from functools import partial

from db.queue import pulls
from db.queue.requests import LIVE, Analyse, Batch
from db.queue.studies import contradict, identity_of
from db.tables import Study
from dicom_io.network.send import Rejected, Unreachable
from worker.ingest.orders import carry_out_next
from worker.ingest.pull import Fate, Puller
from worker.ingest.search import ListedSeries, ListedStudy, Query, is_plain
from worker.settings.pacs import Source
from worker.site import Site
from worker.ticker import Ticker

log = logging.getLogger(__name__)

ORDER_SECONDS = 1.0
PREVIOUS_SECONDS = 5.0
AFTER_FAILURE = timedelta(minutes=1)
RECENT = timedelta(days=1)
"""How long after its result a study's previous one is still looked for."""


class Watcher:
    """Neither fetches again what has not changed, so that an erased study stays erased."""

    def __init__(self, site: Site, source: Source) -> None:
        self._site, self._source, self._puller = site, source, Puller(site, source)
        self._seen: set[ListedStudy] = set()
        self._compared: set[int] = set()
        self._not_before = 0.0

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except (Unreachable, Rejected) as error:
            self._not_before = time.monotonic() + AFTER_FAILURE.total_seconds()
            self._warn(str(error))

    def _warn(self, problem: str) -> None:
        log.warning("could not fetch", extra={"error": f"{self._source.ae_title}: {problem}"})

    def _take(self, study: ListedStudy, listing: list[ListedSeries], request: Analyse) -> None:
        if not (listing and self._puller.is_news(study, listing)):
            return
        pulled = self._puller.pull(study, request, listing)
        if pulled.fate is Fate.INCOMPLETE:
            raise Rejected(pulled.problem)
        if pulled.instances:
            what = "a missed study" if request == LIVE else "a previous study"
            log.info("fetched %s", what, extra={"count": pulled.instances})

    def fetch_missed(self) -> None:
        """They count as live, and their results are delivered."""
        today, day = date.today(), timedelta(days=1)
        days = today - self._source.poll_days * day, today + day  # the scanner's zone may be ahead
        with self._asking():
            found = self._puller.search(Query(days=days))
            self._seen &= set(found)
            for study in reversed(found):
                with self._site.database.read() as session:
                    if study in self._seen or pulls.is_arriving(session, study.uid):
                        continue
                try:
                    self._take(study, self._puller.listing(study), LIVE)
                except Rejected as error:
                    self._warn(str(error))
                    continue
                if study.instances:  # or nothing would tell that it has grown
                    self._seen.add(study)

    def fetch_previous(self) -> None:
        """They are analysed behind live studies, and nothing is delivered for them."""
        with self._site.database.read() as session:
            studies = pulls.measured_live(session, RECENT)
        self._compared &= {study.id for study in studies}
        for study in studies:
            if study.id not in self._compared and time.monotonic() >= self._not_before:
                with self._asking():
                    self._fetch_before(study)
                    self._compared.add(study.id)

    def _fetch_before(self, study: Study) -> None:
        if not (study.study_date and is_plain(study.patient_id)):
            return
        day, identity = date.fromisoformat(study.study_date), identity_of(study)
        for other in reversed(self._puller.search(Query(patient_id=study.patient_id))):
            earlier = other.day is not None and other.day < day and other.uid != study.study_uid
            if earlier and not contradict(identity, vars(other), "issuer", "birth_date"):
                listing = self._puller.listing(other)
                if any(series.cardiac for series in listing):
                    self._take(other, listing, Batch())
                    return


def tickers(site: Site, source: Source) -> list[Ticker]:
    """A thread each, so that a long order holds up no missed study."""
    made = [
        Ticker("orders", ORDER_SECONDS, partial(carry_out_next, site, source, Puller(site, source)))
    ]
    if source.poll_minutes:
        made.append(Ticker("polling", 60 * source.poll_minutes, Watcher(site, source).fetch_missed))
    if source.fetch_previous:
        made.append(Ticker("previous", PREVIOUS_SECONDS, Watcher(site, source).fetch_previous))
    return made
