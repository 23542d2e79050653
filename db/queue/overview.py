"""The queue and the processes, as an administrator sees them. It names no patient."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Select, case, func, select
from sqlalchemy.orm import Session

from db.database import now
from db.queue.vitals import SILENT_AFTER
from db.states import ACTIVE, JobStatus, Priority
from db.tables import Heartbeat, Job, Study

MAX_CAUSES = 20


@dataclass(frozen=True, kw_only=True)
class Lane:
    priority: Priority
    queued: int = 0
    running: int = 0
    since: datetime | None = None
    """When its oldest job was made."""


def lanes(session: Session) -> list[Lane]:
    """In the order in which they are served."""
    query = select(
        Job.priority,
        func.count(case((Job.status == JobStatus.QUEUED, 1))),
        func.count(case((Job.status == JobStatus.RUNNING, 1))),
        func.min(Job.created_at),
    )
    found = {priority: Lane(priority=priority) for priority in Priority}
    for rank, queued, running, since in session.execute(
        query.where(Job.status.in_(ACTIVE)).group_by(Job.priority)
    ):
        priority = Priority(rank)
        found[priority] = Lane(priority=priority, queued=queued, running=running, since=since)
    return [*found.values()]


@dataclass(frozen=True, kw_only=True)
class Cause:
    """The jobs that failed with one error."""

    error: str | None
    jobs: int
    latest_job: int
    latest_at: datetime | None


def _failed[*Row](query: Select[*Row]) -> Select[*Row]:
    return query.join(Study).where(Job.status == JobStatus.FAILED, ~Study.erased)


def causes(session: Session) -> list[Cause]:
    """The commonest first."""
    query = _failed(select(Job.error, func.count(), func.max(Job.id), func.max(Job.finished_at)))
    query = query.group_by(Job.error).order_by(func.count().desc(), func.max(Job.id))
    return [
        Cause(error=error, jobs=jobs, latest_job=latest_job, latest_at=latest_at)
        for error, jobs, latest_job, latest_at in session.execute(query.limit(MAX_CAUSES))
    ]


def failed_jobs(session: Session, like: int | None = None) -> list[int]:
    """All of them, or those that have the error of the job `like`."""
    query = _failed(select(Job.id)).order_by(Job.id)
    if like is not None:
        query = query.where(Job.error == session.scalar(select(Job.error).where(Job.id == like)))
    return list(session.scalars(query))


@dataclass(frozen=True, kw_only=True)
class Process:
    name: str
    """Its host and its process id."""
    role: str
    seen_at: datetime
    alive: bool


def processes(session: Session) -> list[Process]:
    """Those of the last day, the living first."""
    recent = now(session) - SILENT_AFTER
    found = [
        Process(
            name=beat.name.removeprefix(f"{beat.role} "),
            role=beat.role,
            seen_at=beat.seen_at,
            alive=beat.seen_at > recent,
        )
        for beat in session.scalars(select(Heartbeat).order_by(Heartbeat.seen_at.desc()))
    ]
    living = sorted((each for each in found if each.alive), key=lambda each: (each.role, each.name))
    return living + [each for each in found if not each.alive]


def last_arrival(session: Session) -> datetime | None:
    return session.scalar(select(func.max(Study.last_arrival)))
