"""Counts each answer, correction and decision in the month in which it was made.

It reads only what never changes once it is written, and nothing that was written later than the
month in question. So a month's figures are final when the month ends. docs/audit.md has the rules.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, select
from sqlalchemy.orm import Session

from db import chain
from db.audit.queries import measured
from db.audit.tally import COMPARED, Change, Tally
from db.results.standing import NO_CINE
from db.tables import Event, Job, MeasuredValue, Prediction, Review

COUNTED_EVENTS = ("analysed", "refused", "corrected", "reviewed", "moved")
"""Whatever changes a study's counts is committed with one of these."""
_EF = COMPARED.index("lv_ef_percent")


class Cell(NamedTuple):
    month: str
    scanner: str
    model: str


class _Revision(NamedTuple):
    id: int
    corrects: int | None
    label: str | None
    refusal_code: str | None
    scanner: str
    model: str
    turnaround_s: float
    actor: str
    month: str
    values: tuple[float | None, ...]
    """One for each of `COMPARED`."""


class _Decision(NamedTuple):
    prediction_id: int
    accepted: bool
    label: str | None


class _Study(NamedTuple):
    revisions: dict[int, _Revision]
    decisions: dict[str, _Decision]
    """The last of each month."""
    moves: list[tuple[str, bool]]
    """The month of each move, and whether the images went away or came back."""

    def origin(self, revision: _Revision) -> _Revision:
        """The machine's own result behind it."""
        while revision.corrects:
            revision = self.revisions[revision.corrects]
        return revision

    def has_moved(self, month: str) -> bool:
        return next((away for when, away in reversed(self.moves) if when <= month), False)


Intervals = Mapping[tuple[int, str], tuple[float, float]]


def month_of(moment: datetime) -> str:
    return moment.isoformat()[:7]


def tallies(session: Session, study_ids: range) -> dict[Cell, Tally]:
    """Its queries go past the ORM, which doubles the cost of a row."""
    bounds = {"first": study_ids[0], "last": study_ids[-1]}
    revisions, decisions, moves, intervals = (
        session.connection().execute(query, bounds).all() for query in _queries()
    )
    counter = _Counter({(number, key): (low, high) for number, key, low, high in intervals})
    for study in _studies(revisions, decisions, moves):
        counter.count(study)
    return dict(counter.cells)


@cache
def _queries() -> tuple[Select[*tuple[Any, ...]], ...]:
    bounds: tuple[Any, Any] = bindparam("first"), bindparam("last")
    own = Prediction.study_id.between(*bounds)
    revisions = select(
        *(Prediction.study_id, Prediction.created_at),
        *(getattr(Prediction, name) for name in _Revision._fields[:-3]),
        *(Job.actor, *(measured(key, Prediction.id) for key in COMPARED)),
    )
    decided = (getattr(Review, name) for name in _Decision._fields)
    decisions = select(Prediction.study_id, Review.created_at, *decided).join(Review)
    moves = select(Event.study_id, Event.at, Event.details).where(Event.kind == "moved")
    intervals = select(
        MeasuredValue.prediction_id, MeasuredValue.key, MeasuredValue.low, MeasuredValue.high
    )
    return (
        revisions.join(Job, Job.id == Prediction.id).where(own),
        decisions.where(own, ~Review.dismissal).order_by(Review.id),
        moves.where(Event.study_id.between(*bounds)).order_by(Event.id),
        intervals.where(
            MeasuredValue.prediction_id.in_(select(Prediction.corrects).where(own)),
            MeasuredValue.low.is_not(None),
        ),
    )


def _studies(
    revisions: Iterable[Any], decisions: Iterable[Any], moves: Iterable[Any]
) -> Iterable[_Study]:
    studies: defaultdict[int, _Study] = defaultdict(lambda: _Study({}, {}, []))
    for row in revisions:
        fields, numbers = row[2 : -len(COMPARED)], row[-len(COMPARED) :]
        studies[row[0]].revisions[row[2]] = _Revision._make((*fields, month_of(row[1]), numbers))
    for study_id, at, *decision in decisions:
        studies[study_id].decisions[month_of(at)] = _Decision._make(decision)
    for study_id, at, details in moves:
        studies[study_id].moves.append((month_of(at), bool(details["to"])))
    return studies.values()


def _settled(answers: Sequence[_Revision]) -> _Revision:
    """The first answer or, if more images arrived that month, the answer to those."""
    counted = answers[0]
    for later in answers[1:]:
        follows_images = later.actor == chain.SYSTEM and later.month == counted.month
        if follows_images and (counted.refusal_code or not later.refusal_code):
            counted = later
    return counted


class _Counter:
    def __init__(self, intervals: Intervals) -> None:
        self._intervals = intervals
        self.cells: defaultdict[Cell, Tally] = defaultdict(Tally)

    def count(self, study: _Study) -> None:
        revisions = sorted(study.revisions.values())
        self._answers(study, [r for r in revisions if not r.corrects and r.refusal_code != NO_CINE])
        self._corrections(study, [r for r in revisions if r.corrects and not r.refusal_code])
        earlier = None
        for month, decision in study.decisions.items():
            if decision != earlier:
                self._decision(study, month, decision)
            earlier = decision

    def _tally(self, study: _Study, month: str, machine: _Revision) -> Tally | None:
        """Images that have moved to another patient are counted there."""
        if study.moves and study.has_moved(month):
            return None
        return self.cells[Cell(month, machine.scanner, machine.model)]

    def _answers(self, study: _Study, answers: list[_Revision]) -> None:
        if not answers:
            return
        first = _settled(answers)
        if tally := self._tally(study, first.month, first):
            tally.studies.new += 1
            tally.studies.refused += bool(first.refusal_code)
            tally.studies.turnaround_s.append(first.turnaround_s)
            for values, value in zip(tally.values.values(), first.values, strict=True):
                if value is not None:
                    values.first.append(value)
        for model in {answer.model for answer in answers} - {first.model}:
            again = _settled([answer for answer in answers if answer.model == model])
            if tally := self._tally(study, again.month, again):
                tally.studies.reanalysed += 1
                tally.studies.reanalysed_refused += bool(again.refusal_code)

    def _corrections(self, study: _Study, corrections: list[_Revision]) -> None:
        last = {
            each.month: each
            for each in corrections
            if each.corrects and each.values != study.revisions[each.corrects].values
        }
        for month, corrected in last.items():
            machine = study.origin(corrected)
            if corrected.values != machine.values and (tally := self._tally(study, month, machine)):
                tally.studies.corrected += 1
                before, after = (r.values[_EF] for r in (machine, corrected))
                if before is not None and after is not None and before != after:
                    tally.studies.ef_corrections.append(abs(after - before))

    def _decision(self, study: _Study, month: str, made: _Decision) -> None:
        signed = study.revisions[made.prediction_id]
        machine = study.origin(signed)
        if signed.refusal_code or not (tally := self._tally(study, month, machine)):
            return
        counts = tally.studies
        counts.suggested += bool(machine.label)
        if not made.accepted:
            counts.rejected += 1
            return
        counts.agreed += bool(machine.label) and (made.label or signed.label) == machine.label
        counts.unchanged += signed.values == machine.values
        counts.edited += signed.values != machine.values
        for key, before, after in zip(COMPARED, machine.values, signed.values, strict=True):
            values = tally.values[key]
            if after is None:
                continue
            if before is None:
                values.supplied += 1
            elif before == after:
                values.unchanged += 1
            else:
                change = Change(machine.id, signed.id, before, after)
                values.add(change, self._intervals.get((machine.id, key)))
