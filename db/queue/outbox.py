"""What is owed to each destination. Delivery is at least once, with the same bytes each time."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import ScalarSelect, Select, Update, exists, func, select, update
from sqlalchemy.orm import Session, aliased

from db import chain
from db.database import Conflict, now
from db.queue.studies import lock_study
from db.states import UNFINISHED, DeliveryState, JobKind, ReviewState
from db.tables import Delivery, Job, Output, Prediction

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


def _unsent(study_id: int) -> Update:
    return update(Delivery).where(
        Delivery.study_id == study_id, Delivery.state == DeliveryState.PENDING
    )


def cancel(session: Session, study_id: int) -> None:
    session.execute(_unsent(study_id).values(state=DeliveryState.CANCELLED))


def is_owed(session: Session, study_id: int, *, from_review: bool = False) -> bool:
    rows = select(Delivery.id).where(
        Delivery.study_id == study_id, Delivery.state == DeliveryState.PENDING
    )
    if from_review:
        rows = (
            rows.join(Output).join(Job, Job.id == Output.job_id).where(Job.kind == JobKind.REVIEW)
        )
    return session.scalar(rows.limit(1)) is not None


def was_sent(session: Session, output: Output, destination: str) -> bool:
    sent = Delivery.output_id == output.id, Delivery.destination == destination
    return bool(session.scalar(select(exists().where(*sent, Delivery.state == DeliveryState.SENT))))


def was_posted(session: Session, prediction_id: int) -> bool:
    rows = select(Delivery.id).join(Output).where(Output.prediction_id == prediction_id)
    return session.scalar(rows.limit(1)) is not None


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
        .where((Delivery.state != DeliveryState.CANCELLED) | (Delivery.attempt > 0))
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


def settle(session: Session, errors: Mapping[Transfer, str | None]) -> None:
    """Record how each transfer fared; `None` is success. Failures are retried without end."""
    sent, moment = [], now(session)
    for transfer, row in _held(session, list(errors)):
        row.leased_until, row.error = None, errors[transfer]
        if row.error is None:
            row.state = DeliveryState.SENT
            sent.append(row)
        else:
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


def resend(session: Session, prediction_id: int, routes: Routes, actor: str, *, hold: bool) -> int:
    """Send a current result again, now. Returns how many objects were posted."""
    prediction = session.get(Prediction, prediction_id)
    if prediction is None:
        raise Conflict(f"There is no prediction {prediction_id}.")
    study = lock_study(session, prediction.study_id)
    session.refresh(prediction)
    if study.erased or not prediction.is_current:
        raise Conflict(f"Prediction {prediction_id} is superseded or erased, so it is not sent.")
    outputs = latest_outputs(session, prediction_id)
    if prediction.review_state == ReviewState.UNREVIEWED:
        if (hold or prediction.corrects) and not prediction.refusal_code:
            raise Conflict(f"Prediction {prediction_id} is held until a reviewer accepts it.")
    elif review_is_pending(session, study.id):
        raise Conflict("The reviewer's report is still being written. It is sent when it is ready.")
    elif prediction.review_state == ReviewState.REJECTED:
        outputs = [output for output in outputs if output.job_id != prediction_id]
    unsent = _unsent(study.id).where(Delivery.destination.in_(routes))
    own = select(Output.id).where(Output.prediction_id == prediction_id)
    session.execute(unsent.where(Delivery.output_id.in_(own)).values(state=DeliveryState.CANCELLED))
    # What is left is a reviewer's word on an earlier result, such as its withdrawal.
    hurried = session.scalars(unsent.values(not_before=now(session)).returning(Delivery.id)).all()
    if not (count := len(hurried) + post(session, study.id, outputs, routes)):
        raise Conflict(f"Prediction {prediction_id} has nothing to send.")
    chain.append(session, "resent", actor, study.id, prediction=prediction_id, objects=count)
    return count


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


def review_is_pending(session: Session, study_id: int) -> bool:
    unfinished = Job.status.in_(UNFINISHED)
    return bool(
        session.scalar(
            select(exists().where(Job.study_id == study_id, Job.kind == JobKind.REVIEW, unfinished))
        )
    )
