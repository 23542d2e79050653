"""Brings back times that a clock which ran ahead has left in the future. Work waits on them."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, exists, select, update
from sqlalchemy.orm import InstrumentedAttribute, Session

from db.database import now
from db.queue.jobs import MAX_RETRY_PAUSE_S, REPUBLISH_S
from db.queue.outbox import MAX_BACK_OFF_S
from db.states import DeliveryState, JobStatus
from db.tables import Delivery, Job, Study

LONGEST_LEASE = timedelta(hours=1)
"""Far beyond any `lease_seconds` in use: hosts need not agree on that setting."""
SLACK = timedelta(seconds=1)
"""For a row that is stamped while these statements run."""


def _ahead(moment: datetime) -> Iterator[tuple[InstrumentedAttribute[Any], ColumnElement[bool]]]:
    pending = Delivery.state == DeliveryState.PENDING
    for column, waiting, furthest in (
        (Study.last_arrival, Study.generation > Study.queued_generation, timedelta(0)),
        (Job.not_before, Job.status == JobStatus.QUEUED, timedelta(seconds=max(REPUBLISH_S))),
        (Job.not_before, Job.status == JobStatus.FAILED, timedelta(seconds=MAX_RETRY_PAUSE_S)),
        (Job.not_before, Job.status == JobStatus.RUNNING, LONGEST_LEASE),
        (Delivery.not_before, pending, timedelta(seconds=MAX_BACK_OFF_S)),
        (Delivery.leased_until, pending, LONGEST_LEASE),
    ):
        yield column, waiting & (column > moment + furthest + SLACK)


def any_ahead(session: Session) -> bool:
    found = (exists().where(ahead) for _, ahead in _ahead(now(session)))
    return any(session.execute(select(*found)).one())


def bring_back(session: Session) -> None:
    moment = now(session)
    for column, ahead in _ahead(moment):
        session.execute(update(column.class_).where(ahead).values({column: moment}))
