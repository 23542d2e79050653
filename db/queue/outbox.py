"""What is owed to each destination. Delivery is at least once, with the same bytes each time."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import ScalarSelect, Select, exists, func, select, update
from sqlalchemy.orm import Session, aliased

from db import chain
from db.database import now
from db.queue.studies import lock_study
from db.states import DeliveryState
from db.tables import Delivery, Job, Output, Prediction, Review

Routes = Mapping[str, Collection[str]]
"""The kinds of object that each destination takes."""

MAX_BACK_OFF_S = 300


@dataclass(frozen=True, kw_only=True)
class Transfer:
    delivery_id: int
    study_id: int
    attempt: int
    sha256: str
    sop_class: str


@dataclass(frozen=True)
class Failure:
    error: str
    missed: bool = True
    """The destination certainly does not have the object: it was not reached, or said no."""


def post(session: Session, study_id: int, outputs: Iterable[Output], routes: Routes) -> int:
    """Reports go last, so that what they refer to is there first."""
    moment = now(session)
    rows = [
        Delivery(
            output_id=output.id,
            study_id=study_id,
            destination=destination,
            state=DeliveryState.PENDING,
            not_before=moment,
            created_at=moment,
        )
        for output in sorted(outputs, key=lambda output: (output.kind == "sr", output.id))
        for destination, kinds in routes.items()
        if output.kind in kinds
    ]
    session.add_all(rows)
    return len(rows)


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One row of a study's outbox."""

    id: int
    output_id: int
    prediction_id: int
    destination: str
    state: DeliveryState
    may_have_arrived: bool
    signed: bool
    """It is a reviewer's report."""
    withdraws: bool


_MAY_HAVE_ARRIVED = (Delivery.state == DeliveryState.SENT) | (Delivery.attempt > Delivery.misses)


def entries(session: Session, study_id: int) -> list[Entry]:
    """In the order in which they were posted."""
    rejections = select(Review.id).join(Prediction).where(Prediction.study_id == study_id)
    withdrawals = set(session.scalars(rejections.where(~Review.accepted)))
    query = select(Delivery, Output.prediction_id, Job.request, _MAY_HAVE_ARRIVED)
    query = query.select_from(Delivery).join(Output).join(Job, Job.id == Output.job_id)
    return [
        Entry(
            id=row.id,
            output_id=row.output_id,
            prediction_id=prediction_id,
            destination=row.destination,
            state=row.state,
            may_have_arrived=arrived,
            signed="review" in request,
            withdraws=request.get("review") in withdrawals,
        )
        for row, prediction_id, request, arrived in session.execute(
            query.where(Delivery.study_id == study_id).order_by(Delivery.id)
        )
    ]


def dropped(rows: Sequence[Entry]) -> bool:
    """Whether some object was cancelled, and neither sent before nor posted again."""
    kept = {(e.output_id, e.destination) for e in rows if e.state is not DeliveryState.CANCELLED}
    return any((entry.output_id, entry.destination) not in kept for entry in rows)


def is_exposed(rows: Sequence[Entry]) -> bool:
    """Whether a destination may hold objects that no withdrawal, sent or waiting, has followed."""
    withdrawals = (e.id for e in rows if e.withdraws and e.state is not DeliveryState.CANCELLED)
    since = max(withdrawals, default=0)
    return any(e.may_have_arrived and not e.withdraws and e.id > since for e in rows)


def cancel(
    session: Session, study_id: int, *, keep_withdrawal: bool = False, only: str | None = None
) -> None:
    unsent = [
        entry.id
        for entry in entries(session, study_id)
        if entry.state is DeliveryState.PENDING
        and only in (None, entry.destination)
        and not (keep_withdrawal and entry.withdraws)
    ]
    cancelled = update(Delivery).values(state=DeliveryState.CANCELLED)
    session.execute(cancelled.where(Delivery.id.in_(unsent)))


def sent_to(session: Session, study_id: int, destination: str) -> set[int]:
    """The outputs that it has confirmed."""
    own = Delivery.study_id == study_id, Delivery.destination == destination
    sent = select(Delivery.output_id).where(*own, Delivery.state == DeliveryState.SENT)
    return set(session.scalars(sent))


def latest_outputs(session: Session, prediction_id: int) -> list[Output]:
    """Its files, with a report or a summary that a review rewrote in place of the first."""
    query = select(Output).where(Output.prediction_id == prediction_id).order_by(Output.id)
    return list({output.name: output for output in session.scalars(query)}.values())


def reports_to_replace(session: Session, study_id: int) -> list[Output]:
    """The latest SR that was delivered, then any later one that a destination may have got."""
    rows = session.execute(
        select(Output, Delivery.state)
        .join(Delivery)
        .where(Delivery.study_id == study_id, Output.kind == "sr")
        .where((Delivery.state == DeliveryState.PENDING) | _MAY_HAVE_ARRIVED)
        .order_by(Output.id)
    ).all()
    delivered = max((output.id for output, state in rows if state == DeliveryState.SENT), default=0)
    return list(dict.fromkeys(output for output, _ in rows if output.id >= delivered))


def _due(session: Session, destination: str) -> Select[Delivery]:
    """Rows whose study has nothing in flight to this destination, which keeps them in order."""
    moment, other = now(session), aliased(Delivery)
    in_flight = exists().where(
        other.study_id == Delivery.study_id,
        other.destination == destination,
        other.leased_until > moment,
    )
    return (
        select(Delivery)
        .where(Delivery.state == DeliveryState.PENDING, Delivery.destination == destination)
        .where(Delivery.not_before <= moment, ~in_flight)
    )


def first_due(destination: str) -> ScalarSelect[Any]:
    pending = Delivery.state == DeliveryState.PENDING, Delivery.destination == destination
    return select(func.min(Delivery.not_before)).where(*pending).scalar_subquery()


def next_study(session: Session, destination: str) -> int | None:
    row = session.scalar(_due(session, destination).order_by(Delivery.not_before).limit(1))
    return row.study_id if row else None


def take(session: Session, destination: str, study_id: int, duration: timedelta) -> list[Transfer]:
    lock_study(session, study_id)
    due = _due(session, destination).where(Delivery.study_id == study_id).order_by(Delivery.id)
    transfers, until = [], now(session) + duration
    for row in session.scalars(due).all():
        row.attempt, row.leased_until = row.attempt + 1, until
        output = session.get_one(Output, row.output_id)
        transfers.append(
            Transfer(
                delivery_id=row.id,
                study_id=study_id,
                attempt=row.attempt,
                sha256=output.sha256,
                sop_class=output.sop_class or "",
            )
        )
    return transfers


def _held(session: Session, transfers: list[Transfer]) -> list[tuple[Transfer, Delivery]]:
    lock_study(session, transfers[0].study_id)
    rows = ((transfer, session.get_one(Delivery, transfer.delivery_id)) for transfer in transfers)
    return [(p, row) for p, row in rows if row.attempt == p.attempt and row.leased_until]


def renew(session: Session, transfers: list[Transfer], duration: timedelta) -> None:
    for _, row in _held(session, transfers):
        row.leased_until = now(session) + duration


def is_wanted(session: Session, transfer: Transfer) -> bool:
    row = session.get_one(Delivery, transfer.delivery_id)
    return row.state == DeliveryState.PENDING and row.attempt == transfer.attempt


def settle(session: Session, failures: Mapping[Transfer, Failure | None]) -> None:
    """Record how each transfer fared; `None` is success. Failures are retried without end."""
    sent, moment = [], now(session)
    for transfer, row in _held(session, list(failures)):
        failure = failures[transfer]
        row.leased_until, row.error = None, failure.error if failure else None
        if failure is None:
            row.state = DeliveryState.SENT
            sent.append(row)
        else:
            row.misses += failure.missed
            pause_s = min(2 ** min(row.attempt - 1, 10), MAX_BACK_OFF_S)
            row.not_before = moment + timedelta(seconds=pause_s)
    if sent:
        outputs = [row.output_id for row in sent]
        first = sent[0]
        chain.append(
            session,
            "delivered",
            chain.SYSTEM,
            first.study_id,
            to=first.destination,
            outputs=outputs,
        )


def stuck(session: Session) -> list[tuple[Any, ...]]:
    """For each prediction and destination: unsent objects, attempts, since when, and an error."""
    totals = (
        func.count(),
        func.max(Delivery.attempt),
        func.min(Delivery.created_at),
        func.max(Delivery.error),
    )
    query = (
        select(Output.prediction_id, Delivery.destination, *totals)
        .select_from(Delivery)
        .join(Output)
    )
    query = query.where(Delivery.state == DeliveryState.PENDING).group_by(
        Output.prediction_id, Delivery.destination
    )
    return [tuple(row) for row in session.execute(query.order_by(Output.prediction_id))]
