"""What is owed to each destination. Delivery is at least once, with the same bytes each time."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import ScalarSelect, Select, func, select, update
from sqlalchemy.orm import Session, aliased

from db import chain
from db.database import now
from db.queue.studies import lock_study
from db.states import UNSENT, DeliveryState
from db.tables import Delivery, Job, Output, Prediction, Review

Routes = Mapping[str, Collection[str]]
"""The kinds of object that each destination takes."""

MAX_BACK_OFF_S = 300
MAX_TRANSFERS = 100
"""Of one study, at a time."""
REJECTION = "rejection"
"""The kind of an IHE rejection note."""
LAST_KINDS = {"sr": 1, REJECTION: 2}
"""A report follows what it refers to, and nothing is hidden before its withdrawal is there."""


@dataclass(frozen=True, kw_only=True)
class Transfer:
    delivery_id: int
    study_id: int
    attempt: int
    kind: str
    sha256: str


@dataclass(frozen=True)
class Failure:
    error: str
    missed: bool = True
    """The destination certainly does not have the object: it was not reached, or said no."""
    state: DeliveryState = DeliveryState.PENDING
    """Pending, if it is to be tried again."""


def _priority(session: Session, study_id: int, outputs: Collection[Output]) -> int | None:
    """That of the job which made them, or of the latest, for which they may be posted again."""
    latest = select(func.max(Job.id)).where(Job.study_id == study_id).correlate(None)
    jobs = Job.id.in_({output.job_id for output in outputs}) | (Job.id == latest.scalar_subquery())
    return session.scalar(select(func.min(Job.priority)).where(jobs))


def post(session: Session, study_id: int, outputs: Collection[Output], routes: Routes) -> int:
    moment, priority = now(session), _priority(session, study_id, outputs)
    rows = [
        Delivery(
            output_id=output.id,
            study_id=study_id,
            destination=destination,
            state=DeliveryState.PENDING,
            priority=priority,
            not_before=moment,
            created_at=moment,
        )
        for output in sorted(
            outputs, key=lambda output: (LAST_KINDS.get(output.kind, 0), output.id)
        )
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
    going = DeliveryState.PENDING, DeliveryState.SENT
    withdrawals = (e.id for e in rows if e.withdraws and e.state in going)
    since = max(withdrawals, default=0)
    return any(e.may_have_arrived and not e.withdraws and e.id > since for e in rows)


def cancel(
    session: Session, study_id: int, *, keep_withdrawal: bool = False, only: str | None = None
) -> None:
    unsent = [
        entry.id
        for entry in entries(session, study_id)
        if entry.state in UNSENT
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
    outputs = session.scalars(query).all()
    # A rejection note belongs to one decision. After another, it would hide what stands.
    kept = (o for o in outputs if o.kind != REJECTION or o.job_id == outputs[-1].job_id)
    return list({output.name: output for output in kept}.values())


def to_reject(session: Session, study_id: int) -> list[Output]:
    """What a destination may hold, but for withdrawals, and what all its notes have covered."""
    rows, covered = entries(session, study_id), dict[str, int]()
    outputs = {row.output_id: session.get_one(Output, row.output_id) for row in rows}
    for row in rows:
        if outputs[row.output_id].kind == REJECTION:
            covered.setdefault(row.destination, 0)
            if row.state is DeliveryState.SENT:
                covered[row.destination] = row.id
    since = min(covered.values(), default=0)
    held = {e.output_id for e in rows if e.may_have_arrived and not e.withdraws and e.id > since}
    return [outputs[number] for number in sorted(held)]


def maybe_rejected(session: Session, study_id: int) -> set[int]:
    """The outputs that a destination may have got, and may have been told to hide since."""
    rows = entries(session, study_id)
    live = [e for e in rows if e.may_have_arrived or e.state is DeliveryState.PENDING]
    notes = (e.id for e in live if session.get_one(Output, e.output_id).kind == REJECTION)
    latest = max(notes, default=0)
    return {entry.output_id for entry in rows if entry.may_have_arrived and entry.id < latest}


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
    in_flight = select(other.study_id).where(
        other.destination == destination, other.leased_until > moment
    )
    return (
        select(Delivery)
        .where(Delivery.state == DeliveryState.PENDING, Delivery.destination == destination)
        .where(Delivery.not_before <= moment, Delivery.study_id.not_in(in_flight))
    )


def first_due(destination: str) -> ScalarSelect[Any]:
    pending = Delivery.state == DeliveryState.PENDING, Delivery.destination == destination
    return select(func.min(Delivery.not_before)).where(*pending).scalar_subquery()


def next_study(session: Session, destination: str) -> int | None:
    """Decisions, then live results, then the rest. Within each, the least tried and the newest,
    so that neither a backlog nor a study that always fails holds up a fresh result."""
    row = _next(session, destination)
    return row.study_id if row else None


def _next(session: Session, destination: str) -> Delivery | None:
    order = Delivery.priority, Delivery.attempt, Delivery.id.desc()
    return session.scalar(_due(session, destination).order_by(*order).limit(1))


def is_overtaken(session: Session, transfer: Transfer) -> bool:
    """Whether another study has fallen due that `next_study` would have put first."""
    own = session.get_one(Delivery, transfer.delivery_id)
    if (other := _next(session, own.destination)) is None:
        return False
    return (other.priority, other.attempt, -other.id) < (own.priority, own.attempt - 1, -own.id)


def take(session: Session, destination: str, study_id: int, duration: timedelta) -> list[Transfer]:
    lock_study(session, study_id)
    due = _due(session, destination).where(Delivery.study_id == study_id).order_by(Delivery.id)
    transfers, until = [], now(session) + duration
    for row in session.scalars(due.limit(MAX_TRANSFERS)).all():
        row.attempt, row.leased_until = row.attempt + 1, until
        output = session.get_one(Output, row.output_id)
        transfers.append(
            Transfer(
                delivery_id=row.id,
                study_id=study_id,
                attempt=row.attempt,
                kind=output.kind,
                sha256=output.sha256,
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
    held = row.attempt == transfer.attempt and row.leased_until is not None
    return held and row.state == DeliveryState.PENDING


def settle(session: Session, failures: Mapping[Transfer, Failure | None]) -> None:
    """Record how each transfer fared; `None` is success."""
    sent, moment = [], now(session)
    for transfer, row in _held(session, list(failures)):
        failure = failures[transfer]
        row.leased_until, row.error = None, failure.error if failure else None
        if failure is None:
            row.state = DeliveryState.SENT
            sent.append(row)
        else:
            row.misses += failure.missed
            if row.state is DeliveryState.PENDING:
                row.state = failure.state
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
