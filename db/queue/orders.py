"""Pulls that someone has asked the service to carry out."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, select, update
from sqlalchemy.orm import Session

from db import chain
from db.database import Conflict, now
from db.states import OrderState
from db.tables import PullOrder, Study

LEASE = timedelta(minutes=1)
"""After this long with no word from its dispatcher, an order is taken up again."""
_OPEN = PullOrder.state.in_([OrderState.WAITING, OrderState.RUNNING])


def add(
    session: Session, source: str, query: dict[str, str], asked: str, actor: str, *, deliver: bool
) -> int:
    moment = now(session)
    order = PullOrder(
        source=source,
        query=query,
        asked=asked,
        deliver=deliver,
        actor=actor,
        state=OrderState.WAITING,
        counts={},
        created_at=moment,
        touched_at=moment,
    )
    session.add(order)
    session.flush()
    details = {"source": source, "asked": asked, "deliver": deliver}
    chain.append(session, "pull_requested", actor, None, order=order.id, **details)
    return order.id


def recent(session: Session, limit: int = 20) -> list[PullOrder]:
    """Newest first, after those that have not ended."""
    query = select(PullOrder).order_by(_OPEN.desc(), PullOrder.id.desc())
    return list(session.scalars(query.limit(limit)))


def _is_due(session: Session) -> ColumnElement[bool]:
    moment = now(session)
    silent = ~PullOrder.touched_at.between(moment - LEASE, moment + LEASE)
    return _OPEN & ((PullOrder.state == OrderState.WAITING) | silent)


def first_due(session: Session, source: str) -> int | None:
    query = select(PullOrder.id).where(PullOrder.source == source, _is_due(session))
    return session.scalar(query.order_by(PullOrder.id).limit(1))


def claim(session: Session, order_id: int) -> PullOrder | None:
    taken = {"state": OrderState.RUNNING, "attempt": PullOrder.attempt + 1}
    statement = update(PullOrder).where(PullOrder.id == order_id, _is_due(session))
    return session.scalar(statement.values(**taken, touched_at=now(session)).returning(PullOrder))


def renew(session: Session, order: PullOrder, **progress: Any) -> bool:
    """False if it has been cancelled, or has passed to another dispatcher."""
    held = PullOrder.id == order.id, PullOrder.attempt == order.attempt, _OPEN
    statement = update(PullOrder).where(*held).values(**progress, touched_at=now(session))
    return session.scalar(statement.returning(PullOrder.id)) is not None


def finish(session: Session, order: PullOrder, error: str | None) -> None:
    state = OrderState.FAILED if error else OrderState.DONE
    renew(session, order, state=state, error=error, query={})


def _cancel(session: Session, *which: ColumnElement[bool]) -> bool:
    statement = update(PullOrder).where(_OPEN, *which).values(state=OrderState.CANCELLED, query={})
    return bool(session.scalars(statement.returning(PullOrder.id)).all())


def cancel(session: Session, order_id: int, actor: str) -> None:
    """The study that is being fetched is completed."""
    if not _cancel(session, PullOrder.id == order_id):
        raise Conflict(f"Pull {order_id} is neither waiting nor running.")
    chain.append(session, "pull_cancelled", actor, order=order_id)


def cancel_those_naming(session: Session, study: Study) -> None:
    def names_it(query: Mapping[str, str]) -> bool:
        keys = "study_uid", "accession", "patient_id"
        return any(query.get(key) == getattr(study, key) for key in keys)

    unfinished = session.execute(select(PullOrder.id, PullOrder.query).where(_OPEN)).all()
    _cancel(session, PullOrder.id.in_([number for number, query in unfinished if names_it(query)]))
