"""Finds jobs and predictions, as rows of a list."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, exists, func, or_, select
from sqlalchemy.orm import Session, aliased

from db.queue.studies import of_patient
from db.results.standing import MAIN_VALUES
from db.states import PREDICTING, UNSENT, JobStatus
from db.tables import (
    Delivery,
    Document,
    Job,
    MeasuredValue,
    Prediction,
    Review,
    Study,
)

Row = dict[str, Any]
FEW_MATCHES = 5000
_LATER, _SIBLING = aliased(Review), aliased(Job)
_RECEIVED = (
    select(func.min(_SIBLING.created_at)).where(_SIBLING.study_id == Job.study_id).scalar_subquery()
)
"""When the study had first arrived whole, which is when its first job was made."""
_IS_LATEST = ~exists().where(_LATER.prediction_id == Review.prediction_id, _LATER.id > Review.id)


@dataclass(frozen=True, kw_only=True)
class Range:
    key: str
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, kw_only=True)
class Filter:
    patient: str | None = None
    """An id, or any part of a name."""
    accession: str | None = None
    study_from: date | None = None
    study_to: date | None = None
    received_from: date | None = None
    received_to: date | None = None
    analysed_from: date | None = None
    analysed_to: date | None = None
    status: str | None = None
    label: str | None = None
    """As suggested, or as a reviewer signed it."""
    model: str | None = None
    """The start of a model's id."""
    review: str | None = None
    undelivered: bool = False
    ranges: tuple[Range, ...] = ()


def _date_conditions(by: Filter) -> Iterator[ColumnElement[bool]]:
    if by.study_from or by.study_to:
        first, last = by.study_from or date(1000, 1, 1), by.study_to or date.max
        yield Study.study_date.between(f"{first:%Y%m%d}", f"{last:%Y%m%d}")
    if by.analysed_from:
        yield Prediction.created_at >= datetime.combine(by.analysed_from, time.min)
    if by.analysed_to:
        yield Prediction.created_at <= datetime.combine(by.analysed_to, time.max)


def _are_few(session: Session, matches: Select[int]) -> bool:
    """SQLite gathers all of an IN before it starts, which pays only if that is little."""
    return session.scalar(matches.offset(FEW_MATCHES).limit(1)) is None


def _received(session: Session, first: date | None, last: date | None) -> ColumnElement[bool]:
    """All but its last condition follow from that one, and spare most rows its subquery."""
    start = datetime.combine(first or date.min, time.min)
    end = datetime.combine(last or date.max, time.max)
    busy = select(_SIBLING.study_id).where(_SIBLING.created_at.between(start, end))
    if _are_few(session, busy):
        return and_(Job.study_id.in_(busy), _RECEIVED.between(start, end))
    newest = session.scalar(busy.with_only_columns(func.max(_SIBLING.study_id)))
    # The sum keeps the planner from walking back through every newer job.
    last_job = session.scalar(select(func.max(Job.id + 0)).where(Job.study_id <= newest))
    return and_(Job.id <= last_job, Job.created_at >= start, _RECEIVED.between(start, end))


def _within(session: Session, limits: Range) -> ColumnElement[bool]:
    bounds = [MeasuredValue.key == limits.key]
    bounds += [] if limits.low is None else [MeasuredValue.value >= limits.low]
    bounds += [] if limits.high is None else [MeasuredValue.value <= limits.high]
    matches = select(MeasuredValue.prediction_id).where(*bounds)
    if _are_few(session, matches):
        return Job.id.in_(matches)
    return matches.where(MeasuredValue.prediction_id == Job.id).exists()


def _conditions(session: Session, by: Filter) -> Iterator[ColumnElement[bool]]:
    yield from _date_conditions(by)
    if by.received_from or by.received_to:
        yield _received(session, by.received_from, by.received_to)
    if by.patient:
        yield of_patient(by.patient)
    if by.accession:
        yield Study.accession == by.accession
    if by.status:
        yield Job.status == by.status
    if by.label:
        signed = select(Review.prediction_id).where(Review.label == by.label, _IS_LATEST)
        yield or_(Prediction.label == by.label, Job.id.in_(signed))
    if by.model:
        # As a range, which an index serves and in which no character is a wildcard.
        yield Prediction.model.between(by.model, by.model + "f" * 64)
    if by.review:
        yield Prediction.review_state == by.review
    if by.undelivered:
        yield Job.study_id.in_(select(Delivery.study_id).where(Delivery.state.in_(UNSENT)))
    yield from (_within(session, limits) for limits in by.ranges)


def measured(key: str, prediction_id: Any, column: Any = MeasuredValue.value) -> Any:
    """A value of each row's prediction or, with another `column`, an end of its interval."""
    own = MeasuredValue.prediction_id == prediction_id, MeasuredValue.key == key
    return select(column).where(*own).scalar_subquery()


def _with_interval(key: str) -> list[Any]:
    ends = MeasuredValue.low, MeasuredValue.high
    value = measured(key, Job.id).label(key)
    return [value, *(measured(key, Job.id, end).label(f"{key}_{end.key}") for end in ends)]


@cache
def listing() -> Select[Any]:
    unsent = select(Delivery.error).where(
        Delivery.study_id == Job.study_id,
        Delivery.state.in_(UNSENT),
        Delivery.error.is_not(None),
    )
    signed = select(func.coalesce(Review.label, Prediction.label)).where(
        Review.prediction_id == Job.id, Review.accepted, _IS_LATEST
    )
    columns: list[Any] = [
        *(Job.id, Job.status, Job.kind, Job.created_at, Job.study_id),
        *(Study.study_uid, Study.patient_id, Study.patient_name, Study.accession, Study.study_date),
        *(Prediction.revision, Prediction.label, Prediction.review_state, Prediction.refusal_code),
        signed.scalar_subquery().label("final_label"),
        *(_with_interval(key)[0] for key in MAIN_VALUES),
        *(Prediction.model, Prediction.software, Job.error),
        unsent.limit(1).scalar_subquery().label("delivery_error"),
        Prediction.moved_to,
        *(end for key in MAIN_VALUES for end in _with_interval(key)[1:]),
        *(_RECEIVED.label("received_at"), Prediction.created_at.label("analysed_at")),
        *(Prediction.corrects, Prediction.scanner, Study.erased),
    ]
    query = select(*columns).select_from(Job).join(Study, Study.id == Job.study_id)
    return query.outerjoin(Prediction, Prediction.id == Job.id)


COLUMNS = list(listing().selected_columns.keys())


def page_of(session: Session, by: Filter, chosen: Select[int], *order: Any) -> list[Row]:
    """Ids first, so that the columns are gathered for one page and not for every match."""
    chosen = chosen.outerjoin(Study, Study.id == Job.study_id).outerjoin(
        Prediction, Prediction.id == Job.id
    )
    ids = session.scalars(chosen.where(*_conditions(session, by)).order_by(*order)).all()
    rows = session.execute(listing().where(Job.id.in_(ids)).order_by(*order))
    return [dict(row) for row in rows.mappings()]


def audit_rows(
    session: Session, by: Filter, *, limit: int = 1000, before: int | None = None
) -> list[Row]:
    """Newest first. Jobs that only write objects are listed only if they failed."""
    predicts = Job.kind.in_(PREDICTING) & (Job.status != JobStatus.DONE)
    chosen = select(Job.id).where(predicts | (Job.status == JobStatus.FAILED)).limit(limit)
    return page_of(
        session, by, chosen if before is None else chosen.where(Job.id < before), Job.id.desc()
    )


def with_values(session: Session, rows: list[Row], keys: Iterable[str]) -> list[Row]:
    """The rows, with these measurements and their intervals too."""
    if not (columns := [column for key in keys for column in _with_interval(key)]):
        return rows
    query = select(Job.id, *columns).where(Job.id.in_(row["id"] for row in rows))
    more = {row.id: row._asdict() for row in session.execute(query)}
    return [row | more[row["id"]] for row in rows]


def stored_results(session: Session, ids: Iterable[int]) -> dict[int, dict[str, Any]]:
    query = select(Document.prediction_id, Document.result).where(Document.prediction_id.in_(ids))
    return {number: result for number, result in session.execute(query)}  # noqa: C416


def models_used(session: Session) -> list[str]:
    return list(session.scalars(select(Prediction.model).distinct()))
