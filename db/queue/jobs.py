"""The job queue. The broker only wakes workers; who does what is settled here."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import ScalarSelect, Select, exists, func, select, update
from sqlalchemy.orm import Session

from db import chain
from db.database import Conflict, now
from db.queue.pulls import is_held
from db.queue.requests import Batch, Live, Request, analysis_request, stored
from db.queue.studies import lock_study
from db.states import Attention, JobKind, JobStatus, Priority
from db.tables import Instance, Job, Study

ATTEMPTS = 5
MAX_RETRY_PAUSE_S = 900
REPUBLISH_S = (5, 60)
"""A job that nobody has claimed is published again, more slowly the longer it has waited."""
_WAITING = Study.generation > Study.queued_generation, ~is_held(Study.study_uid)


@dataclass(frozen=True)
class Lease:
    job_id: int
    attempt: int
    study_id: int


def enqueue(session: Session, study: Study, request: Request, actor: str) -> Job:
    moment = now(session)
    job = Job(
        study_id=study.id,
        generation=study.generation,
        kind=request.kind,
        request=stored(request),
        actor=actor,
        priority=request.priority,
        status=JobStatus.QUEUED,
        attention=Attention.WAITING if isinstance(request, Live) else None,
        attempts_left=ATTEMPTS,
        not_before=moment,
        created_at=moment,
    )
    session.add(job)
    session.flush()
    return job


def _enqueue_analysis(session: Session, study: Study, actor: str) -> Job:
    """On the terms on which the study came: live, or imported."""
    return enqueue(session, study, analysis_request(study.request), actor)


def quiet_studies(session: Session, quiet: timedelta, limit: int = 50) -> list[int]:
    query = select(Study.id).where(*_WAITING, Study.last_arrival <= now(session) - quiet)
    return list(session.scalars(query.order_by(Study.last_arrival).limit(limit)))


def enqueue_quiet_study(session: Session, study_id: int, quiet: timedelta) -> None:
    """Checks again under the study's lock, so that two dispatchers make one job."""
    study = lock_study(session, study_id)
    if study.generation == study.queued_generation or study.last_arrival > now(session) - quiet:
        return
    arrivals = session.execute(
        select(Instance.sender, func.count())
        .where(Instance.study_id == study_id, Instance.generation > study.queued_generation)
        .group_by(Instance.sender)
    ).all()
    study.queued_generation = study.generation
    older = (
        Job.study_id == study_id,
        Job.kind == JobKind.ANALYSE,
        Job.status.in_([JobStatus.QUEUED, JobStatus.FAILED]),
    )
    session.execute(update(Job).where(*older).values(status=JobStatus.DONE, attention=None))
    job = _enqueue_analysis(session, study, chain.SYSTEM)
    for sender, count in arrivals:
        chain.append(session, "received", sender, study_id, instances=count, job=job.id)


def _head(size: int) -> Select[Job]:
    return (
        select(Job).where(Job.status == JobStatus.QUEUED).order_by(Job.priority, Job.id).limit(size)
    )


def first_due(window: int) -> tuple[ScalarSelect[Any], ScalarSelect[Any]]:
    """The earliest last arrival of a waiting study, and the earliest time to publish a job."""
    waiting = select(func.min(Study.last_arrival)).where(*_WAITING)
    head = select(func.min(_head(window).subquery().c.not_before))
    return waiting.scalar_subquery(), head.scalar_subquery()


def take_for_publishing(session: Session, window: int) -> list[int]:
    """Only the first `window` jobs reach the broker, so a new live study passes a backlog."""
    moment = now(session)
    taken: list[int] = []
    for job in session.scalars(_head(window)).all():
        soonest, latest = REPUBLISH_S
        wait = min(max((moment - job.created_at).total_seconds() / 4, soonest), latest)
        taken += session.scalars(
            update(Job)
            .where(Job.id == job.id, Job.status == JobStatus.QUEUED, Job.not_before <= moment)
            .values(not_before=moment + timedelta(seconds=wait))
            .returning(Job.id)
        )
    return taken


def claim(session: Session, job_id: int, duration: timedelta) -> Lease | None:
    """A duplicate message matches nothing, and a background job gives way to a live one."""
    if session.scalar(
        select(exists().where(Job.status == JobStatus.QUEUED, Job.priority < Priority.BACKGROUND))
    ):
        waiting = (
            Job.id == job_id,
            Job.status == JobStatus.QUEUED,
            Job.priority == Priority.BACKGROUND,
        )
        if session.scalar(
            update(Job).where(*waiting).values(not_before=now(session)).returning(Job.id)
        ):
            return None
    row = session.execute(
        update(Job)
        .where(Job.id == job_id, Job.status == JobStatus.QUEUED)
        .values(
            status=JobStatus.RUNNING,
            attempt=Job.attempt + 1,
            attempts_left=Job.attempts_left - 1,
            not_before=now(session) + duration,
        )
        .returning(Job.attempt, Job.study_id)
    ).one_or_none()
    return Lease(job_id, *row) if row else None


def _held(lease: Lease) -> tuple[Any, ...]:
    return Job.id == lease.job_id, Job.attempt == lease.attempt, Job.status == JobStatus.RUNNING


def renew(session: Session, lease: Lease, duration: timedelta) -> None:
    session.execute(update(Job).where(*_held(lease)).values(not_before=now(session) + duration))


def held_job(session: Session, lease: Lease) -> Job | None:
    """The job, locked along with its study, unless the lease has passed on."""
    lock_study(session, lease.study_id)
    return session.scalar(select(Job).where(*_held(lease)).with_for_update())


def announce_files(session: Session, lease: Lease, hashes: list[str]) -> None:
    """Commit this before they enter the store, so that erasure finds them whatever follows."""
    if job := held_job(session, lease):
        job.files = [*job.files, *hashes]


def finish(
    session: Session, job: Job, status: JobStatus = JobStatus.DONE, attention: int | None = None
) -> None:
    job.status, job.attention, job.finished_at, job.error = status, attention, now(session), None


def release(
    session: Session,
    lease: Lease,
    error: str,
    *,
    only_if_expired: bool = False,
    transient: bool = False,
) -> None:
    """End an attempt that did not work: queue the job again, or fail it for all to see.

    One that failed of a `transient` cause, such as a full disk, is still tried now and then.
    """
    job = held_job(session, lease)
    moment = now(session)
    if job is None or (only_if_expired and job.not_before > moment):
        return
    job.error = error
    if job.attempts_left > 0:
        pause_s = 0 if only_if_expired else 2 ** (ATTEMPTS - job.attempts_left - 1)
        job.status, job.not_before = JobStatus.QUEUED, moment + timedelta(seconds=pause_s)
        return
    job.status, job.attention, job.finished_at = JobStatus.FAILED, Attention.FAILED, moment
    if transient:
        pause_s = min(2 ** min(job.attempt - 1, 10), MAX_RETRY_PAUSE_S)
        job.attempts_left, job.not_before = 1, moment + timedelta(seconds=pause_s)
    chain.append(session, "failed", chain.SYSTEM, job.study_id, job=job.id, error=error)


def due_for_retry(session: Session) -> list[int]:
    due = Job.status == JobStatus.FAILED, Job.attempts_left > 0, Job.not_before <= now(session)
    return list(session.scalars(select(Job.id).where(*due)))


def queue_again(session: Session, job_id: int) -> None:
    failed = Job.id == job_id, Job.status == JobStatus.FAILED, Job.attempts_left > 0
    session.execute(update(Job).where(*failed).values(status=JobStatus.QUEUED))


def expired_leases(session: Session) -> list[Lease]:
    query = select(Job.id, Job.attempt, Job.study_id).where(
        Job.status == JobStatus.RUNNING, Job.not_before < now(session)
    )
    return [Lease(*row) for row in session.execute(query)]


def retry(session: Session, job_id: int, actor: str) -> int:
    """Run a failed job again, or analyse a refused study afresh. Returns the job that will run."""
    job = session.get(Job, job_id)
    if job is None:
        raise Conflict(f"There is no job {job_id}.")
    study = lock_study(session, job.study_id)
    session.refresh(job)
    if study.erased or job.status not in (JobStatus.FAILED, JobStatus.REFUSED):
        raise Conflict(
            f"Job {job_id} is {job.status}; only a failed or refused one can be retried."
        )
    if job.status == JobStatus.FAILED:
        job.status, job.attempts_left, job.not_before = JobStatus.QUEUED, ATTEMPTS, now(session)
        job.attention = Attention.WAITING if job.kind == JobKind.ANALYSE else None
    else:
        job = _enqueue_analysis(session, study, actor)
    chain.append(session, "retried", actor, study.id, job=job.id)
    return job.id


def reanalyse(session: Session, study_id: int, request: Batch, actor: str) -> int:
    study = lock_study(session, study_id)
    job = enqueue(session, study, request, actor)
    chain.append(session, "reanalysis_requested", actor, study_id, job=job.id)
    return job.id
