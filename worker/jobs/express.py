"""Runs corrections ahead of a worker's job in hand, since a reviewer is waiting for each."""

from sqlalchemy import select

from db.states import JobKind, JobStatus, Priority
from db.tables import Job
from pipeline.right_of_way import RIGHT_OF_WAY
from worker.jobs.runner import Runner
from worker.ticker import Ticker

POLL_SECONDS = 0.1


def express_lane(runner: Runner) -> Ticker:
    """It passes by the broker. A job's claim lets only one thread of one worker have it."""
    waiting = select(Job.id).where(
        Job.status == JobStatus.QUEUED,
        Job.priority == Priority.INTERACTIVE,
        Job.kind == JobKind.CORRECT,
        # A second attempt is the broker's, which waits before it and holds it to the time limit.
        Job.attempt == 0,
    )

    def run_next() -> None:
        with runner.site.database.read() as session:
            job_id = session.scalar(waiting.order_by(Job.id).limit(1))
        if job_id:
            with RIGHT_OF_WAY:
                runner.run(job_id)

    return Ticker("corrections", POLL_SECONDS, run_next)
