"""Empties the outbox toward one destination. Each has its own sender, so none waits."""

import logging
import time
from datetime import timedelta
from pathlib import Path

from db import chain
from db.queue import outbox, undelivered
from db.queue.outbox import Failure, Transfer
from db.states import DeliveryState
from dicom_io.network.archive import Storage
from dicom_io.network.send import ClassRefused, NotSent, Rejected, Throttled, Unreachable
from worker.ingest.remotes import archive_of
from worker.logs import safe_text
from worker.settings.pacs import Destination
from worker.site import Site
from worker.ticker import Ticker

log = logging.getLogger(__name__)

TICK_SECONDS = 0.125
TURN_SECONDS = 1.0
"""After this long, the rest of a study gives way to one that comes before it."""
GAVE_WAY = Failure("it gave way to a more urgent result")
UNWANTED = Failure("its kind is no longer among the objects", state=DeliveryState.CANCELLED)


class Sender:
    def __init__(self, site: Site, destination: Destination) -> None:
        self._site, self._database = site, site.database
        self._name, self._kinds = destination.ae_title, destination.kinds
        self._archive = archive_of(destination, site.settings)
        self._lease = timedelta(seconds=site.settings.worker.lease_seconds)
        self._overdue = site.database.age_query(outbox.first_due(self._name))
        self._paused_until, self._started = 0.0, False

    def _cancel_unwanted(self) -> None:
        """Objects of a kind that has been taken out of the destination's settings."""
        with self._database.read() as session:
            owed = undelivered.summary(session, undelivered.Selection(destination=self._name))
        if kinds := {backlog.kind for backlog in owed} - self._kinds:
            chosen = undelivered.Selection(destination=self._name, kinds=kinds)
            with self._database.write() as session:
                count = undelivered.cancel(session, chosen, chain.SYSTEM, decisions=True).objects
            place = {"destination": self._name, "count": count}
            log.warning("cancelled objects of a kind that it is no longer to get", extra=place)

    def deliver_one_study(self) -> bool:
        """True if it is worth going on at once: something was sent, or given up."""
        if not self._started:
            self._cancel_unwanted()
            self._started = True
        name, (overdue,) = self._name, self._overdue()
        if overdue is None or overdue < timedelta(0) or time.monotonic() < self._paused_until:
            return False
        with self._database.read() as session:
            study_id = outbox.next_study(session, name)
        if study_id is None:
            return False
        with self._database.write() as session:
            transfers = outbox.take(session, name, study_id, self._lease)
        if not transfers:
            return False

        def renew() -> None:
            with self._database.write() as session:
                outbox.renew(session, transfers, self._lease)

        with Ticker("delivery lease", self._lease.total_seconds() / 4, renew, wait_first=True):
            failures = self._send(transfers)
        with self._database.write() as session:
            outbox.settle(session, failures)
        sent, place = list(failures.values()).count(None), {"study": study_id, "destination": name}
        for failure in dict.fromkeys(f for f in failures.values() if f and f is not GAVE_WAY):
            again = failure.state is DeliveryState.PENDING
            message = "could not deliver" if again else "gave up delivering"
            log.warning(message, extra={**place, "error": failure.error})
        if sent:
            log.info("delivered", extra={**place, "count": sent})
        return any(not f or f.state is not DeliveryState.PENDING for f in failures.values())

    def _send(self, transfers: list[Transfer]) -> dict[Transfer, Failure | None]:
        failures: dict[Transfer, Failure | None] = {}
        paths: dict[Transfer, Path] = {}
        for transfer in transfers:
            if transfer.kind not in self._kinds:
                failures[transfer] = UNWANTED
                continue
            try:
                paths[transfer] = self._site.store.intact_path(transfer.sha256)
            except OSError as error:
                failures[transfer] = Failure(f"{self._name}: {safe_text(error)}")
        waiting, turn_ends = list(paths), time.monotonic() + TURN_SECONDS
        while waiting:
            try:
                with self._archive.storing([paths[each] for each in waiting]) as storage:
                    while waiting:
                        failures[waiting[0]] = self._send_one(
                            storage, waiting[0], paths[waiting[0]]
                        )
                        waiting.pop(0)
                        if waiting and time.monotonic() > turn_ends and self._overtaken(waiting):
                            return failures | dict.fromkeys(waiting, GAVE_WAY)
            except NotSent as error:
                if isinstance(error, Throttled):
                    pause_s = min(error.seconds, outbox.MAX_BACK_OFF_S)
                    self._paused_until = time.monotonic() + pause_s
                return failures | dict.fromkeys(waiting, Failure(f"{self._name}: {error}"))
            except Unreachable as error:
                # A peer may abort on one class of object, so the rest get a new connection.
                failures[waiting.pop(0)] = Failure(f"{self._name}: {error}", missed=False)
        return failures

    def _overtaken(self, waiting: list[Transfer]) -> bool:
        with self._database.read() as session:
            return outbox.is_overtaken(session, waiting[-1])

    def _send_one(self, storage: Storage, transfer: Transfer, path: Path) -> Failure | None:
        with self._database.read() as session:
            if not outbox.is_wanted(session, transfer):
                return Failure("superseded before it was sent")
        try:
            storage.store(path)
        except ClassRefused as error:
            return Failure(f"{self._name}: {error}", state=DeliveryState.REFUSED)
        except Rejected as error:
            return Failure(f"{self._name}: {error}")
        except OSError as error:
            return Failure(f"{self._name}: {safe_text(error)}")
        return None
