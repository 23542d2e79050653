"""Runs jobs in one process, which has loaded the models once."""

import errno
import logging
import os
import time
from datetime import timedelta
from functools import lru_cache

from sqlalchemy.exc import OperationalError

from db.queue import jobs
from db.states import PREDICTING
from db.tables import Job
from pipeline.networks.model_folder import ModelFolder
from pipeline.networks.models import Models, choose_device, is_lost
from worker.compute import load_models
from worker.jobs.predict import predict
from worker.jobs.reissue import reissue
from worker.logs import safe_text
from worker.site import Site
from worker.ticker import Ticker

log = logging.getLogger(__name__)


def _is_transient(error: Exception) -> bool:
    """Whether the host is at fault, and may recover, as from a full disk."""
    if isinstance(error, OSError):
        return error.errno not in (None, errno.ENOENT)
    return isinstance(error, MemoryError | OperationalError)


class Runner:
    def __init__(self, site: Site) -> None:
        self.site, self.models = site, load_models(site.settings)
        self._device = choose_device(site.settings.worker.device)
        self._duration = timedelta(seconds=site.settings.worker.lease_seconds)
        self._earlier_models = lru_cache(maxsize=1)(self._load_kept)
        site.store.keep_model(self.models.folder)

    def _load_kept(self, model_id: str) -> Models:
        return load_models(self.site.settings, ModelFolder(self.site.store.model_path(model_id)))

    def _models_of(self, model_id: str | None) -> Models:
        if model_id is None or model_id == self.models.folder.id:
            return self.models
        return self._earlier_models(model_id)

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
                    predict(self.site, self._models_of, lease, folder)
                else:
                    reissue(self.site, lease, folder)
        except Exception as error:
            log.exception("the attempt failed", extra=place)
            lost = is_lost(self._device)
            try:
                with database.write() as session:
                    transient = lost or _is_transient(error)
                    jobs.release(session, lease, safe_text(error), transient=transient)
            finally:
                if lost:
                    log.critical("the device is lost, so this process ends and is replaced")
                    os._exit(os.EX_TEMPFAIL)
        else:
            log.info(
                "finished", extra={**place, "seconds": round(time.perf_counter() - started, 2)}
            )
