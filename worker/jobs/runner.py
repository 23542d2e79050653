"""Runs jobs in one process, which has loaded the models once."""

import logging
import time
from datetime import timedelta

from db.queue import jobs
from db.states import PREDICTING
from db.tables import Job
from worker.compute import load_models
from worker.jobs.predict import predict
from worker.jobs.reissue import reissue
from worker.logs import safe_text
from worker.site import Site
from worker.ticker import Ticker

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, site: Site) -> None:
        self.site, self.models = site, load_models(site.settings)
        self._duration = timedelta(seconds=site.settings.worker.lease_seconds)
        site.store.keep_model(self.models.folder)

    def run(self, job_id: int) -> None:
        """Never raises. If even the failure cannot be recorded, the lease runs out instead."""
        try:
            with self.site.database.write() as session:
                lease = jobs.claim(session, job_id, self._duration)
            if lease:
                self.run_claimed(lease)
        except Exception:
            log.exception("lost touch with the database", extra={"job": job_id})

    def run_claimed(self, lease: jobs.Lease) -> None:
        database, started = self.site.database, time.perf_counter()
        place = {"job": lease.job_id, "study": lease.study_id}

        def renew() -> None:
            with database.write() as session:
                jobs.renew(session, lease, self._duration)

        log.info("started", extra=place)
        try:
            with database.read() as session:
                kind = session.get_one(Job, lease.job_id).kind
            renewing = Ticker("lease", self._duration.total_seconds() / 4, renew, wait_first=True)
            with renewing, self.site.store.workspace() as folder:
                if kind in PREDICTING:
                    predict(self.site, self.models, lease, folder)
                else:
                    reissue(self.site, lease, folder)
        except Exception as error:
            log.exception("the attempt failed", extra=place)
            with database.write() as session:
                jobs.release(session, lease, safe_text(error))
        else:
            log.info(
                "finished", extra={**place, "seconds": round(time.perf_counter() - started, 2)}
            )
