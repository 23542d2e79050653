"""The outbox as an administrator sees it: what has not gone, and what can be done about it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Select, case, exists, func, select, update
from sqlalchemy.orm import Session, aliased

from db import chain
from db.database import Conflict, now
from db.queue.outbox import Routes
from db.states import UNSENT, DeliveryState, JobKind
from db.tables import Delivery, Job, Output, Study

BATCH = 5000
_SIGNED = Job.kind == JobKind.REVIEW


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Unsent objects. A field that is left out narrows nothing."""

    destination: str | None = None
    kinds: Collection[str] = ()
    state: DeliveryState | None = None
    predictions: Collection[int] = ()

    def query(self, *columns: Any) -> Select[*tuple[Any, ...]]:
        query = select(*columns).select_from(Delivery).join(Output)
        query = query.join(Job, Job.id == Output.job_id).where(Delivery.state.in_(UNSENT))
        for wanted, condition in (
            (self.destination is not None, Delivery.destination == self.destination),
            (self.kinds, Output.kind.in_(self.kinds)),
            (self.state, Delivery.state == self.state),
            (self.predictions, Output.prediction_id.in_(self.predictions)),
        ):
            query = query.where(condition) if wanted else query
        return query


EVERYTHING = Selection()


@dataclass(frozen=True, kw_only=True)
class Backlog:
    """The unsent objects of one kind, for one destination."""

    destination: str
    kind: str
    state: DeliveryState
    objects: int
    studies: int
    signed: int
    """How many of the objects carry a reviewer's decision."""
    attempts: int
    since: datetime
    error: str | None


def _totals() -> list[Any]:
    return [
        func.max(Delivery.attempt).label("attempts"),
        func.min(Delivery.created_at).label("since"),
        func.max(Delivery.error).label("error"),
    ]


def summary(session: Session, chosen: Selection = EVERYTHING) -> list[Backlog]:
    groups = Delivery.destination, Output.kind, Delivery.state
    query = chosen.query(
        *groups,
        func.count().label("objects"),
        func.count(Delivery.study_id.distinct()).label("studies"),
        func.count(case((_SIGNED, 1))).label("signed"),
        *_totals(),
    )
    rows = session.execute(query.group_by(*groups).order_by(*groups)).mappings()
    return [Backlog(**row) for row in rows]


def by_result(session: Session, chosen: Selection = EVERYTHING) -> list[tuple[Any, ...]]:
    """Prediction, destination, state, objects, attempts, since when, and an error."""
    groups = Output.prediction_id, Delivery.destination, Delivery.state
    query = chosen.query(*groups, func.count(), *_totals()).group_by(*groups).order_by(*groups)
    return [tuple(row) for row in session.execute(query)]


def problems(session: Session, routes: Routes, *, only_urgent: bool = False) -> list[str]:
    """What will never be sent unless someone acts. A refused object that no reviewer has signed
    is not urgent."""
    stranded: defaultdict[str, int] = defaultdict(int)
    found = []
    stuck = Delivery.destination.not_in(routes) | (Delivery.state == DeliveryState.REFUSED)
    groups = Delivery.destination, Output.kind
    query = EVERYTHING.query(*groups, func.count(), func.count(case((_SIGNED, 1)))).where(stuck)
    for name, kind, count, signed in session.execute(query.group_by(*groups).order_by(*groups)):
        if name not in routes:
            stranded[name] += count
        elif kind in routes[name] and (signed or not only_urgent):
            decisions = f", {signed} of them with a reviewer's decision" if signed else ""
            found.append(f"{name} refused {count} object(s) of kind {kind}{decisions}")
    return [
        f"{count} object(s) wait for {name}, which is not a destination"
        for name, count in stranded.items()
    ] + found


@dataclass(frozen=True)
class Changed:
    objects: int
    left: int = 0
    """Those that were chosen, and stay as they were."""


def _lock(session: Session, chosen: Selection) -> Sequence[int]:
    owed = Study.id.in_(chosen.query(Delivery.study_id))
    return session.scalars(select(Study.id).where(owed).order_by(Study.id).with_for_update()).all()


def _change(
    session: Session,
    chosen: Selection,
    locked: Sequence[int],
    condition: ColumnElement[bool],
    **values: Any,
) -> dict[int, list[int]]:
    """Returns the outputs that it changed, for each study."""
    changed = defaultdict(list)
    for start in range(0, len(locked), BATCH):
        own = Delivery.study_id.in_(locked[start : start + BATCH])
        rows = chosen.query(Delivery.id).where(own, condition).correlate(None)
        statement = update(Delivery).where(Delivery.id.in_(rows)).values(values)
        for study_id, output_id in session.execute(
            statement.returning(Delivery.study_id, Delivery.output_id)
        ):
            changed[study_id].append(output_id)
    return changed


def _log(
    session: Session, kind: str, actor: str, changed: dict[int, list[int]], **details: Any
) -> int:
    for study_id, outputs in sorted(changed.items()):
        chain.append(session, kind, actor, study_id, outputs=sorted(outputs), **details)
    return sum(map(len, changed.values()))


def _count(session: Session, chosen: Selection) -> int:
    return session.scalar(chosen.query(func.count())) or 0


def cancel(session: Session, chosen: Selection, actor: str, *, decisions: bool = False) -> Changed:
    """What carries a reviewer's decision, such as a withdrawal, is left unless `decisions`."""
    condition = Delivery.state.in_(UNSENT) if decisions else ~_SIGNED
    changed = _change(
        session, chosen, _lock(session, chosen), condition, state=DeliveryState.CANCELLED
    )
    count = _log(session, "delivery_cancelled", actor, changed, to=chosen.destination)
    return Changed(count, left=_count(session, chosen))


def retry(session: Session, chosen: Selection, routes: Routes, actor: str) -> Changed:
    """Now, and refused objects too. Those for a name that is not a destination are left."""
    due = {"state": DeliveryState.PENDING, "not_before": now(session)}
    locked, before = _lock(session, chosen), _count(session, chosen)
    changed = _change(session, chosen, locked, Delivery.destination.in_(routes), **due)
    if count := sum(map(len, changed.values())):
        chain.append(session, "delivery_retried", actor, to=chosen.destination, objects=count)
    return Changed(count, left=max(before - count, 0))


def reroute(session: Session, chosen: Selection, to: str, routes: Routes, actor: str) -> Changed:
    """Objects of a kind that `to` does not take are left. None goes to it a second time."""
    if to not in routes:
        raise Conflict(f"{to} is not a destination. Choose among: {', '.join(routes) or 'none'}.")
    if chosen.destination in (None, to):
        raise Conflict(f"Name the destination that they wait for, which must not be {to}.")
    locked, twin = _lock(session, chosen), aliased(Delivery)
    has_them = exists().where(
        twin.output_id == Delivery.output_id,
        twin.destination == to,
        twin.state != DeliveryState.CANCELLED,
    )
    changed = _change(session, chosen, locked, has_them, state=DeliveryState.CANCELLED)
    # The row keeps its id, which orders a withdrawal after what it withdraws.
    due = {"state": DeliveryState.PENDING, "not_before": now(session), "leased_until": None}
    taken = Output.kind.in_(routes[to])
    moved = _change(session, chosen, locked, taken, destination=to, error=None, **due)
    for study_id, outputs in moved.items():
        changed[study_id] += outputs
    count = _log(session, "delivery_rerouted", actor, changed, was=chosen.destination, to=to)
    return Changed(count, left=_count(session, chosen))
