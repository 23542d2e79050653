"""Heartbeats, and the figures that health checks and metrics read."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from db.database import now
from db.states import ACTIVE, UNFINISHED, DeliveryState
from db.tables import Delivery, Document, Heartbeat, Job, Prediction, Study

BEAT = timedelta(seconds=10)
SILENT_AFTER = 3 * BEAT
RECENT_PREDICTIONS = 50


def beat(session: Session, name: str, role: str) -> None:
    session.merge(Heartbeat(name=name, role=role, seen_at=now(session)))


def forget_silent(session: Session) -> None:
    session.execute(delete(Heartbeat).where(Heartbeat.seen_at < now(session) - timedelta(days=1)))


def alive(session: Session, role: str) -> int:
    recent = Heartbeat.seen_at > now(session) - SILENT_AFTER
    return session.scalar(select(func.count()).where(Heartbeat.role == role, recent)) or 0


def arriving(session: Session) -> int:
    waiting = Study.generation > Study.queued_generation
    return session.scalar(select(func.count()).where(waiting)) or 0


@dataclass(frozen=True, kw_only=True)
class Vitals:
    workers: int
    dispatchers: int
    arriving: int
    """Studies that are not quiet yet."""
    jobs: dict[str, int]
    """Queued, running and failed."""
    oldest_job_s: float
    stalled_s: float
    """How long work has been waiting with no job finishing."""
    undelivered: dict[str, int]
    refused: dict[str, int]
    """Objects that a destination does not take, which `undelivered` leaves out."""
    oldest_undelivered_s: float


def vitals(session: Session) -> Vitals:
    moment = now(session)

    def age(since: datetime | None) -> float:
        return (moment - since).total_seconds() if since else 0.0

    def counts(column: Any, *where: Any) -> dict[str, int]:
        rows = session.execute(select(column, func.count()).where(*where).group_by(column))
        return {name: count for name, count in rows}  # noqa: C416

    oldest = session.scalar(select(func.min(Job.created_at)).where(Job.status.in_(ACTIVE)))
    latest = session.scalar(select(func.max(Job.finished_at)))
    pending = Delivery.state == DeliveryState.PENDING
    return Vitals(
        workers=alive(session, "worker"),
        dispatchers=alive(session, "dispatcher"),
        arriving=arriving(session),
        jobs=dict.fromkeys(UNFINISHED, 0) | counts(Job.status, Job.status.in_(UNFINISHED)),
        oldest_job_s=age(oldest),
        stalled_s=min(age(oldest), age(latest or oldest)),
        undelivered=counts(Delivery.destination, pending),
        refused=counts(Delivery.destination, Delivery.state == DeliveryState.REFUSED),
        oldest_undelivered_s=age(
            session.scalar(select(func.min(Delivery.created_at)).where(pending))
        ),
    )


def refusal_counts(session: Session) -> dict[str, int]:
    code = Prediction.refusal_code
    rows = session.execute(select(code, func.count()).where(code.is_not(None)).group_by(code))
    return {name or "": count for name, count in rows}


def recent_timings(session: Session) -> list[dict[str, float]]:
    query = (
        select(Document.result).order_by(Document.prediction_id.desc()).limit(RECENT_PREDICTIONS)
    )
    return [r["timings_s"] for r in session.scalars(query) if r["status"] == "analysed"]
