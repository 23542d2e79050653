"""Turns quiet studies into jobs, and wakes workers. Any number of dispatchers may run."""

import logging
import os
import socket
import time
from datetime import timedelta
from functools import cache

from db import chain
from db.queue import clock, jobs, pulls, studies, vitals
from db.results import reports
from worker.service.broker import TASK, make_app
from worker.site import Site
from worker.upkeep import unowned

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25
PATROL_SECONDS = 2.0
HOUSEKEEPING_SECONDS = 3600
DAY_SECONDS = 86400
LOST = "The worker died, ran past its time limit, or did not renew its lease."


def heartbeat(site: Site, role: str) -> None:
    with site.database.write() as session:
        vitals.beat(session, f"{role} {socket.gethostname()} {os.getpid()}", role)


class Dispatcher:
    def __init__(self, site: Site) -> None:
        self._site, self._database = site, site.database
        self._app = make_app(site.settings)
        self._quiet = timedelta(seconds=site.settings.listener.quiet_seconds)
        self._window = 2
        self._ages = cache(lambda window: site.database.age_query(*jobs.first_due(window)))
        self._last_daily: float | None = None

    def dispatch(self) -> timedelta | None:
        """Returns how long it is until something falls due, if nothing has."""
        ages = zip(self._ages(self._window)(), (self._quiet, timedelta(0)), strict=True)
        left = min((wait - age for age, wait in ages if age is not None), default=timedelta.max)
        if left > timedelta(0):
            return left
        with self._database.read() as session:
            quiet = jobs.quiet_studies(session, self._quiet)
        for study_id in quiet:
            with self._database.write() as session:
                jobs.enqueue_quiet_study(session, study_id, self._quiet)
        with self._database.write() as session:
            job_ids = jobs.take_for_publishing(session, self._window)
        for job_id in job_ids:
            self._app.send_task(TASK, [job_id])
        return None

    def patrol(self) -> None:
        """Free work that is stuck, and report refusals that nothing has mended."""
        patience = timedelta(seconds=self._site.settings.report.refusal_after_seconds)
        with self._database.read() as session:
            self._window = vitals.alive(session, "worker") + 1
            expired = jobs.expired_leases(session)
            refusals = reports.unreported_refusals(session, patience)
            failed, ahead = jobs.due_for_retry(session), clock.any_ahead(session)
            abandoned = pulls.any_abandoned(session)
        if abandoned:
            log.warning("a pull broke off, so what it fetched is analysed as it is")
            with self._database.write() as session:
                pulls.release_abandoned(session)
        if ahead:
            log.warning("the clock has gone back")
            with self._database.write() as session:
                clock.bring_back(session)
        for job_id in failed:
            with self._database.write() as session:
                jobs.queue_again(session, job_id)
        for lease in expired:
            log.warning("a lease ran out", extra={"job": lease.job_id})
            with self._database.write() as session:
                jobs.release(session, lease, LOST, only_if_expired=True)
        for prediction_id in refusals:
            with self._database.write() as session:
                reports.enqueue_notice(session, prediction_id, patience)

    def keep_house(self) -> bool:
        """True while there may be more images to expire."""
        retention = self._site.settings.retention
        with self._database.write() as session:
            expired = studies.expire_one_study(
                session,
                self._site.store.unlink,
                unused=timedelta(days=retention.unused_days),
                used=timedelta(days=retention.used_days) if retention.used_days else None,
            )
        if expired:
            log.info("expired images", extra={"count": expired})
            return True
        self._site.store.sweep()
        with self._database.write() as session:
            vitals.forget_silent(session)
            pulls.forget_old(session)
            head = chain.head(session)
        if self._last_daily is None or time.monotonic() - self._last_daily >= DAY_SECONDS:
            log.info("the head of the audit chain", extra={"head": head})
            if found := unowned.set_aside(self._site):
                log.warning("set aside files that no study owns", extra={"count": found})
            self._last_daily = time.monotonic()
        return False
