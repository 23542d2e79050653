"""What the worklist and the auditor ask."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, exists, func, or_, select
from sqlalchemy.orm import Session, aliased

from db.chain import IDENTITY
from db.queue.studies import conflicts, contradict, search_form
from db.results.standing import MAIN_VALUES
from db.states import PREDICTING, DeliveryState, JobStatus, ReviewState
from db.tables import (
    Base,
    Delivery,
    Document,
    Event,
    Instance,
    Job,
    MeasuredValue,
    Output,
    Prediction,
    Review,
    Study,
)

Row = dict[str, Any]
_LATER = aliased(Review)
_IS_LATEST = ~exists().where(_LATER.prediction_id == Review.prediction_id, _LATER.id > Review.id)


@dataclass(frozen=True, kw_only=True)
class Range:
    key: str
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, kw_only=True)
class Filter:
    patient: str | None = None
    """An id, or the start of a name."""
    accession: str | None = None
    study_from: date | None = None
    study_to: date | None = None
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


def _starts(column: Any, prefix: str, last: str) -> ColumnElement[bool]:
    """As a range, which an index serves and in which no character is a wildcard."""
    return and_(column >= prefix, column <= prefix + last)


def _conditions(by: Filter) -> Iterator[ColumnElement[bool]]:
    if by.patient:
        name = _starts(Study.search_name, search_form(by.patient) or by.patient, "\U0010ffff")
        yield or_(Study.patient_id == by.patient, name)
    if by.accession:
        yield Study.accession == by.accession
    if by.study_from or by.study_to:
        first, last = by.study_from or date(1000, 1, 1), by.study_to or date.max
        yield Study.study_date.between(f"{first:%Y%m%d}", f"{last:%Y%m%d}")
    if by.analysed_from:
        yield Prediction.created_at >= datetime.combine(by.analysed_from, time.min)
    if by.analysed_to:
        yield Prediction.created_at <= datetime.combine(by.analysed_to, time.max)
    if by.status:
        yield Job.status == by.status
    if by.label:
        signed = select(Review.prediction_id).where(Review.label == by.label, _IS_LATEST)
        yield or_(Prediction.label == by.label, Job.id.in_(signed))
    if by.model:
        yield _starts(Prediction.model, by.model, "f" * 64)
    if by.review:
        yield Prediction.review_state == by.review
    if by.undelivered:
        yield Job.study_id.in_(
            select(Delivery.study_id).where(Delivery.state == DeliveryState.PENDING)
        )
    for limits in by.ranges:
        bounds = [MeasuredValue.key == limits.key]
        bounds += [] if limits.low is None else [MeasuredValue.value >= limits.low]
        bounds += [] if limits.high is None else [MeasuredValue.value <= limits.high]
        yield Job.id.in_(select(MeasuredValue.prediction_id).where(*bounds))


def _listing() -> Select[Any]:
    def value(key: str) -> Any:
        query = select(MeasuredValue.value).where(MeasuredValue.prediction_id == Job.id)
        return query.where(MeasuredValue.key == key).scalar_subquery().label(key)

    intervals = select(Document.result["intervals"]).where(Document.prediction_id == Job.id)
    unsent = select(Delivery.error).where(
        Delivery.study_id == Job.study_id,
        Delivery.state == DeliveryState.PENDING,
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
        *map(value, MAIN_VALUES),
        *(Prediction.model, Prediction.software, Job.error),
        unsent.limit(1).scalar_subquery().label("delivery_error"),
        intervals.scalar_subquery().label("intervals"),
        Prediction.moved_to,
    ]
    query = select(*columns).select_from(Job).join(Study, Study.id == Job.study_id)
    return query.outerjoin(Prediction, Prediction.id == Job.id)


def _with_limits(row: Mapping[Any, Any]) -> Row:
    """Each listed value's interval as two more columns."""
    flat = dict(row)
    intervals = flat.pop("intervals") or {}
    for key in MAIN_VALUES:
        flat[f"{key}_low"], flat[f"{key}_high"] = intervals.get(key, (None, None))
    return flat


COLUMNS = list(_with_limits(dict.fromkeys(_listing().selected_columns.keys())))


def _page(session: Session, by: Filter, chosen: Select[int], *order: Any) -> list[Row]:
    """Ids first, so that the columns are gathered for one page and not for every match."""
    chosen = chosen.outerjoin(Study, Study.id == Job.study_id).outerjoin(
        Prediction, Prediction.id == Job.id
    )
    ids = session.scalars(chosen.where(*_conditions(by)).order_by(*order)).all()
    return list(
        map(
            _with_limits,
            session.execute(_listing().where(Job.id.in_(ids)).order_by(*order)).mappings(),
        )
    )


def audit_rows(
    session: Session, by: Filter, *, limit: int = 1000, before: int | None = None
) -> list[Row]:
    """Newest first. Jobs that only write objects are listed only if they failed."""
    predicts = Job.kind.in_(PREDICTING) & (Job.status != JobStatus.DONE)
    chosen = select(Job.id).where(predicts | (Job.status == JobStatus.FAILED)).limit(limit)
    return _page(
        session, by, chosen if before is None else chosen.where(Job.id < before), Job.id.desc()
    )


def worklist(session: Session, by: Filter, *, limit: int, offset: int = 0) -> list[Row]:
    chosen = select(Job.id).where(Job.attention.is_not(None)).limit(limit).offset(offset)
    rows = _page(session, by, chosen, Job.attention.desc(), Job.id.desc())
    documents = select(Document.prediction_id, Document.result)
    wanted = documents.where(Document.prediction_id.in_([row["id"] for row in rows]))
    results = {number: result for number, result in session.execute(wanted)}  # noqa: C416
    places = select(Job.id, Job.attention).where(Job.id.in_([row["id"] for row in rows]))
    attention = {number: place for number, place in session.execute(places)}  # noqa: C416
    return [
        row | {"result": results.get(row["id"]), "attention": attention[row["id"]]} for row in rows
    ]


def as_row(record: Base, *leave_out: str) -> Row:
    names = (column.key for column in record.__table__.columns if column.key not in leave_out)
    return {name: getattr(record, name) for name in names}


def prediction_row(session: Session, prediction: Prediction) -> Row:
    document = session.get_one(Document, prediction.id)
    reviews = select(Review).where(Review.prediction_id == prediction.id).order_by(Review.id)
    outputs = select(Output).where(Output.prediction_id == prediction.id).order_by(Output.id)
    return {
        **as_row(prediction),
        **as_row(document, "prediction_id", "slices"),
        "reviews": [as_row(review) for review in session.scalars(reviews)],
        "outputs": [as_row(output) for output in session.scalars(outputs)],
    }


def history(session: Session, job_id: int) -> Row | None:
    """Everything about the study that this job or prediction belongs to."""
    job = session.get(Job, job_id)
    if job is None:
        return None
    study = session.get_one(Study, job.study_id)

    def rows(table: Any) -> list[Any]:
        return list(
            session.scalars(select(table).where(table.study_id == study.id).order_by(table.id))
        )

    return {
        "id": job_id,
        "status": job.status,
        "study": as_row(study, "key", "salt", "search_name", "request"),
        "conflicts": conflict_notes(session, study.id),
        "instances": [as_row(instance, "study_id") for instance in rows(Instance)],
        "jobs": [as_row(job, "study_id", "attention", "request", "files") for job in rows(Job)],
        "predictions": [prediction_row(session, prediction) for prediction in rows(Prediction)],
        "deliveries": [as_row(delivery, "study_id") for delivery in rows(Delivery)],
        "events": [as_row(event, "study_id") for event in rows(Event)],
    }


def events(session: Session, *, kind: str | None, actor: str | None) -> Iterator[Row]:
    """Newest first, with those that belong to no study."""
    query = select(Event).order_by(Event.id.desc()).execution_options(yield_per=500)
    for column, value in ((Event.kind, kind), (Event.actor, actor)):
        query = query.where(column == value) if value else query
    return map(as_row, session.scalars(query))


def other_results(session: Session, study: Study) -> list[Row]:
    """Of the same patient, if the identity is complete enough to be sure."""
    if not (study.patient_id and study.birth_date):
        return []
    same = (
        Study.patient_id == study.patient_id,
        Study.issuer == study.issuer,
        Study.birth_date == study.birth_date,
        Study.id != study.id,
    )
    usable = Job.status == JobStatus.ANALYSED, Prediction.review_state != ReviewState.REJECTED
    query = (
        _listing()
        .where(*same, *usable, Prediction.moved_to.is_(None))
        .order_by(Study.study_date.desc())
    )
    return list(map(_with_limits, session.execute(query).mappings()))


def models_used(session: Session) -> list[str]:
    return list(session.scalars(select(Prediction.model).distinct()))


def conflict_notes(session: Session, study_id: int) -> list[Row]:
    notes = []
    for other, count in conflicts(session, study_id).items():
        where = (
            "with other content" if other == study_id else f"under another identity (study {other})"
        )
        message = f"{count} instance UID(s) of this study also arrived {where}. Both are kept."
        notes.append({"study_id": other, "instances": count, "message": message})
    return notes


def other_identities(study: Row, shown: Mapping[str, str]) -> list[Mapping[str, str]]:
    """Those that the study's instances have carried, and that contradict the one shown."""
    seen = [*(study["identities"] or []), {name: study[name] for name in IDENTITY}]
    others = [other for other in seen if contradict(other, shown, *IDENTITY)]
    return [other for index, other in enumerate(others) if other not in others[:index]]
