"""What the statistics know of each study: only rows and events that never change once written."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, func, select
from sqlalchemy.orm import Session

from db.audit.queries import measured
from db.audit.tally import COMPARED
from db.results.standing import NO_CINE
from db.tables import Event, Job, MeasuredValue, Prediction, Review

_CHANGING = ("analysed", "refused", "corrected", "reviewed", "moved")
"""Whatever changes a study's record is committed with one of these events."""
_IS_MOVE, _MOVED_TO = Event.kind == "moved", Event.details["to"].as_integer()

Numbers = tuple[float | None, ...]
"""One for each of `COMPARED`."""


class Revision(NamedTuple):
    id: int
    corrects: int | None
    label: str | None
    refusal_code: str | None
    scanner: str
    model: str
    selection: str
    turnaround_s: float
    actor: str
    month: str
    values: Numbers


class Decision(NamedTuple):
    prediction_id: int
    accepted: bool
    label: str | None


class Departure(NamedTuple):
    """A prediction's images moved to another patient or, if not `away`, came back."""

    month: str
    prediction_id: int
    away: bool


class Arrival(NamedTuple):
    """Images moved here from another patient, whose study was first answered in `answered`."""

    month: str
    answered: str


@dataclass
class Record:
    revisions: dict[int, Revision] = field(default_factory=dict)
    decisions: dict[str, Decision] = field(default_factory=dict)
    """The last of each month."""
    intervals: dict[tuple[int, str], tuple[float, float]] = field(default_factory=dict)
    """Of the revisions that were corrected, by id and measurement."""
    departures: list[Departure] = field(default_factory=list)
    arrivals: list[Arrival] = field(default_factory=list)

    def origin(self, number: int) -> Revision:
        """The machine's own result behind a revision."""
        while base := self.revisions[number].corrects:
            number = base
        return self.revisions[number]

    def has_moved(self, machine: Revision, month: str) -> bool:
        """Whether its images were another patient's at that month's end.

        A move names only the open revision. It takes along the answers that this one replaced,
        but neither one that a reviewer had kept beside it, nor later answers to other images.
        """
        if not self.departures:
            return False
        latest = {each.prediction_id: each.away for each in self.departures if each.month <= month}
        return any(
            machine.selection == gone.selection
            or (machine.id < gone.id and not self._is_worked_on(machine, month))
            for gone in (self.origin(number) for number, away in latest.items() if away)
        )

    def _is_worked_on(self, machine: Revision, month: str) -> bool:
        work = [(each.month, each.corrects) for each in self.revisions.values()]
        work += [(when, each.prediction_id) for when, each in self.decisions.items()]
        return any(when <= month and on and self.origin(on) == machine for when, on in work)

    def was_answered_elsewhere(self, month: str) -> bool:
        """Before that month, under the patient from whom its images have come."""
        return any(each.answered < month == each.month for each in self.arrivals)


def month_of(moment: datetime) -> str:
    return moment.isoformat()[:7]


def changed_since(session: Session, event_id: int) -> set[int]:
    """The studies whose records may have changed after this event."""
    later = Event.id > event_id
    own = select(Event.study_id).where(later, Event.kind.in_(_CHANGING))
    return set(filter(None, session.scalars(own.union(select(_MOVED_TO).where(later, _IS_MOVE)))))


def records(session: Session, study_ids: range) -> Iterable[Record]:
    """Its queries go past the ORM, which doubles the cost of a row."""
    bounds = {"first": study_ids[0], "last": study_ids[-1]}
    revisions, decisions, intervals, departures, arrivals = (
        session.connection().execute(query, bounds).all() for query in _queries()
    )
    found: defaultdict[int, Record] = defaultdict(Record)
    for row in revisions:
        fields, numbers = row[2 : -len(COMPARED)], row[-len(COMPARED) :]
        found[row[0]].revisions[row[2]] = Revision._make((*fields, month_of(row[1]), numbers))
    for study_id, at, *decision in decisions:
        found[study_id].decisions[month_of(at)] = Decision._make(decision)
    for study_id, number, key, low, high in intervals:
        found[study_id].intervals[number, key] = low, high
    for study_id, at, details in departures:
        departure = Departure(month_of(at), details["prediction"], bool(details["to"]))
        found[study_id].departures.append(departure)
    for study_id, at, answered in arrivals:
        found[study_id].arrivals.append(Arrival(month_of(at), month_of(answered or at)))
    return found.values()


@cache
def _queries() -> tuple[Select[*tuple[Any, ...]], ...]:
    bounds: tuple[Any, Any] = bindparam("first"), bindparam("last")
    own = Prediction.study_id.between(*bounds)
    revisions = select(
        *(Prediction.study_id, Prediction.created_at),
        *(getattr(Prediction, name) for name in Revision._fields[:-3]),
        *(Job.actor, *(measured(key, Prediction.id) for key in COMPARED)),
    )
    decided = (getattr(Review, name) for name in Decision._fields)
    decisions = select(Prediction.study_id, Review.created_at, *decided).join(Review)
    intervals = select(
        *(Prediction.study_id, MeasuredValue.prediction_id),
        *(MeasuredValue.key, MeasuredValue.low, MeasuredValue.high),
    ).join(MeasuredValue, MeasuredValue.prediction_id == Prediction.corrects)
    departures = select(Event.study_id, Event.at, Event.details).order_by(Event.id)
    answered = select(func.min(Prediction.created_at)).where(
        Prediction.study_id == Event.study_id, Prediction.refusal_code.is_distinct_from(NO_CINE)
    )
    arrivals = select(_MOVED_TO, Event.at, answered.scalar_subquery())
    return (
        revisions.join(Job, Job.id == Prediction.id).where(own),
        decisions.where(own, ~Review.dismissal).order_by(Review.id),
        intervals.where(own, MeasuredValue.low.is_not(None)),
        departures.where(_IS_MOVE, Event.study_id.between(*bounds)),
        arrivals.where(_IS_MOVE, _MOVED_TO.between(*bounds)),
    )
