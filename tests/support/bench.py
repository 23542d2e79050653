"""The service's real parts in one process, stepped by the test and not by timers and a broker."""

import os
import secrets
import sqlite3
import tempfile
from contextlib import closing
from datetime import timedelta
from functools import cache, cached_property
from pathlib import Path

from sqlalchemy import select, text, update

import worker.jobs.predict
from db.audit import queries
from db.audit.history import study_history
from db.audit.worklist import waiting_rows
from db.database import Database, now
from db.queue import jobs, studies
from db.queue.requests import LIVE, Batch
from db.results import predictions, reanalysis, reviews
from db.results.history import Input
from db.results.standing import Method
from db.tables import Delivery, Job, Study
from dicom_io.network.status import Status
from pipeline.measurements import tabled
from pipeline.types import Analysed, Diagnosis, Layout
from worker.audit.verify import problems
from worker.ingest.intake import Intake
from worker.jobs.runner import Runner
from worker.report.result import to_json
from worker.service.delivery import Sender
from worker.service.dispatcher import Dispatcher
from worker.settings import Settings
from worker.site import open_site

NOW = timedelta(0)
DAY = timedelta(days=1)
LEASE = timedelta(minutes=5)
LAYOUT = Layout(
    slices=10, phases=8, ed_phase=0, es_phase=3, base_first=True, clockwise=True, trusted_labels=()
)


@cache
def _empty_database():
    with tempfile.TemporaryDirectory() as folder:
        database = Database(f"sqlite:///{folder}/empty.db")
        database.migrate()
        database.engine.dispose()
        return Path(folder, "empty.db").read_bytes()


def _copy_empty_database(data_dir):
    data_dir.mkdir(0o700, parents=True)
    path = data_dir / "cinebeat.db"
    path.touch(0o600)
    path.write_bytes(_empty_database())
    with closing(sqlite3.connect(path, autocommit=True)) as connection:
        connection.execute("UPDATE installation SET id = ?", [secrets.token_hex(16)])


class Bench:
    def __init__(self, folder, *, migrate=False, **settings):
        """A new SQLite database is the copy of one that was migrated, unless `migrate` is set."""
        self._umask = os.umask(0o022)
        if not (migrate or settings.get("database_url") or (folder / "data").exists()):
            _copy_empty_database(folder / "data")
        listener = {"quiet_seconds": 0, "min_free_mb": 1} | settings.pop("listener", {})
        self.site = open_site(Settings(data_dir=folder / "data", listener=listener, **settings))
        self.read, self.write = self.site.database.read, self.site.database.write

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.site.database.engine.dispose()
        os.umask(self._umask)

    @cached_property
    def runner(self):
        return Runner(self.site)

    @cached_property
    def dispatcher(self):
        return Dispatcher(self.site)

    def receive(self, files, request=LIVE):
        for file in files:
            assert Intake(self.site).take(file, "SCANNER", request) is Status.SUCCESS

    def enqueue(self):
        """The ids of the queued jobs, in the order in which they would run."""
        with self.write() as session:
            for study_id in jobs.quiet_studies(session, NOW):
                jobs.enqueue_quiet_study(session, study_id, NOW)
            queued = select(Job.id).where(Job.status == "queued").order_by(Job.priority, Job.id)
            return list(session.scalars(queued))

    def claim(self, job_id, duration=LEASE):
        with self.write() as session:
            return jobs.claim(session, job_id, duration)

    def work(self):
        for job_id in self.enqueue():
            self.runner.run(job_id)

    def deliver(self):
        """One round for each destination, with no waiting for the back-off."""
        with self.write() as session:
            session.execute(update(Delivery).values(not_before=now(session)))
        for destination in self.site.settings.destinations:
            sender = Sender(self.site, destination)
            while sender.deliver_one_study():
                pass

    def process(self, files):
        self.receive(files)
        self.work()
        self.deliver()
        return self.rows()[0]

    def pretend(self, job_id, ef=55.0, label="NOR", selection=None, urgency=0, model="m"):
        """Commit a made-up prediction, for tests of the bookkeeping alone."""
        lease = self.claim(job_id) if isinstance(job_id, int) else job_id
        evidence = predictions.Evidence(
            read=Input(fingerprint=selection or str(lease.job_id)),
            inputs=[],
            method=Method(model=model, software="0", settings={}),
        )
        name = f"report {lease.job_id}".encode()
        with self.site.store.stage(name) as file, self.write() as session:
            outcome = predictions.Outcome(
                result=to_json(
                    Analysed(**tabled({}, {}, {}, Diagnosis()), cine=LAYOUT, provenance={})
                ),
                values={"lv_ef_percent": ef},
                urgency=urgency,
                label=label,
                scanner="Synthetic",
                revision=predictions.next_revision(session, lease.study_id),
                series=[],
                files=[{"kind": "sr", "name": "report.dcm", "sha256": file.sha256}],
            )
            self.site.store.admit(file)
            routes = self.site.settings.routes
            return predictions.commit(session, lease, evidence, outcome, routes, hold=False)

    def latest_review(self):
        return self.sql("SELECT max(id) FROM reviews")[0][0]

    def decide(self, prediction, accepted=True, **options):
        """As a reviewer who has seen every decision so far."""
        seen = {"label": None, "comment": "Seen.", "seen_review": self.latest_review()}
        with self.write() as session:
            return reviews.decide(
                session, prediction, reviewer="reviewer", accepted=accepted, **seen | options
            )

    def correct(self, prediction, **changes):
        seen = self.latest_review()
        with self.write() as session:
            return reviews.request_correction(
                session, prediction, changes, actor="reviewer", seen_review=seen
            )

    def reanalyse(self, **request):
        """As `cinebeat reanalyze` does, with the runner's model. Returns how many it queued."""
        request, model = Batch(**request), self.runner.models.folder.id
        settings = self.site.settings.report.affecting_results()
        method = Method(model=model, software=worker.jobs.predict.__version__, settings=settings)
        with self.write() as session:
            due = [
                jobs.reanalyse(session, number, request, "administrator")
                for number in reanalysis.candidates(session, None)
                if reanalysis.would_change(session, number, method, request, hold=False)
            ]
        return len(due)

    def worklist(self):
        with self.read() as session:
            return waiting_rows(session, queries.Filter(), limit=99)

    def wait(self, minutes):
        """As if this much time had passed since the last arrival and the last job."""
        with self.write() as session:
            then = now(session) - timedelta(minutes=minutes)
            session.execute(update(Study).values(last_arrival=then))
            finished = update(Job).where(Job.finished_at.is_not(None))
            session.execute(finished.values(finished_at=then))

    def expire(self):
        """As when every image is older than `retention.used_days`."""
        with self.write() as session:
            while studies.expire_one_study(session, self.site.store.unlink, unused=-DAY, used=-DAY):
                session.flush()

    def stored_files(self):
        root = self.site.store.root
        folders = root / "objects", root / "set-aside", root / "tmp"
        return [path for folder in folders for path in folder.rglob("*") if path.is_file()]

    def rows(self, **by):
        with self.read() as session:
            return queries.audit_rows(session, queries.Filter(**by))

    def statuses(self):
        return [row["status"] for row in reversed(self.rows())]

    def history(self, job_id):
        with self.read() as session:
            return study_history(session, job_id)

    def result(self, job_id):
        return next(p for p in self.history(job_id)["predictions"] if p["id"] == job_id)["result"]

    def sql(self, statement):
        with self.write() as session:
            result = session.execute(text(statement))
            return [tuple(row) for row in result] if result.returns_rows else None

    def problems(self, head=None):
        return [p for p in problems(self.site, head) if not p.startswith("model m")]
