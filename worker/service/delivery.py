"""Empties the outbox toward one destination. Each has its own sender, so none waits."""

import logging
from datetime import timedelta

from db.queue import outbox
from dicom_io.network.send import Connection, Peer, Rejected, Unreachable, connect, result_contexts
from dicom_io.network.sockets import client_context
from worker.logs import safe_text
from worker.settings import Settings
from worker.settings.pacs import Destination
from worker.site import Site
from worker.ticker import Ticker

log = logging.getLogger(__name__)

TICK_SECONDS = 0.125


def peer_of(destination: Destination, settings: Settings) -> Peer:
    tls = destination.tls
    return Peer(
        ae_title=destination.ae_title,
        host=destination.host,
        port=destination.port,
        calling_ae_title=settings.listener.ae_title,
        timeout_seconds=destination.timeout_seconds,
        tls=client_context(tls.ca, tls.certificate, tls.key) if tls else None,
    )


class Sender:
    def __init__(self, site: Site, destination: Destination) -> None:
        self._site, self._database = site, site.database
        self._peer = peer_of(destination, site.settings)
        self._lease = timedelta(seconds=site.settings.worker.lease_seconds)
        self._overdue = site.database.age_query(outbox.first_due(destination.ae_title))

    def deliver_one_study(self) -> bool:
        """True if it sent anything."""
        name, (overdue,) = self._peer.ae_title, self._overdue()
        if overdue is None or overdue < timedelta(0):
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
        if failure := next(filter(None, failures.values()), None):
            log.warning("could not deliver", extra={**place, "error": failure.error})
        if sent:
            log.info("delivered", extra={**place, "count": sent})
        return sent > 0

    def _send(
        self, transfers: list[outbox.Transfer]
    ) -> dict[outbox.Transfer, outbox.Failure | None]:
        failures: dict[outbox.Transfer, outbox.Failure | None] = {}
        waiting = list(transfers)
        while waiting:
            connected = False
            try:
                with connect(self._peer, result_contexts(p.sop_class for p in waiting)) as peer:
                    connected = True
                    while waiting:
                        failures[waiting[0]] = self._send_one(peer, waiting[0])
                        waiting.pop(0)
            except Unreachable as error:
                # A peer may abort on one class of object, so the rest get a new association.
                failed, waiting = (waiting[:1], waiting[1:]) if connected else (waiting, [])
                failure = outbox.Failure(f"{self._peer.ae_title}: {error}", missed=not connected)
                failures |= dict.fromkeys(failed, failure)
        return failures

    def _send_one(self, connection: Connection, transfer: outbox.Transfer) -> outbox.Failure | None:
        with self._database.read() as session:
            if not outbox.is_wanted(session, transfer):
                return outbox.Failure("superseded before it was sent")
        try:
            connection.store(self._site.store.intact_path(transfer.sha256))
        except Rejected as error:
            return outbox.Failure(f"{self._peer.ae_title}: {error}")
        except OSError as error:
            return outbox.Failure(f"{self._peer.ae_title}: {safe_text(error)}")
        return None
