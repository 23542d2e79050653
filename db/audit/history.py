"""Everything that is recorded of one study."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from db.audit import log
from db.audit.queries import Row
from db.queue.requests import Correct, request_of
from db.queue.studies import conflicts
from db.tables import (
    Base,
    Delivery,
    Document,
    Instance,
    Job,
    Output,
    Prediction,
    Review,
    Study,
)

_BODY_SIZE = ("height_cm", "weight_kg")


def as_row(record: Base, *leave_out: str) -> Row:
    names = (column.key for column in record.__table__.columns if column.key not in leave_out)
    return {name: getattr(record, name) for name in names}


def _changes(job: Job) -> Row | None:
    """What a reviewer asked for, with the place of each redrawn image but not its pixels."""
    if not isinstance(request := request_of(job), Correct):
        return None
    images = request.changes.get("images", ())
    return request.changes | {"images": [{k: i[k] for k in ("phase", "slice")} for i in images]}


def prediction_row(session: Session, prediction: Prediction) -> Row:
    document = session.get_one(Document, prediction.id)
    reviews = select(Review).where(Review.prediction_id == prediction.id).order_by(Review.id)
    outputs = select(Output).where(Output.prediction_id == prediction.id).order_by(Output.id)
    return {
        **as_row(prediction),
        **as_row(document, "prediction_id", "slices"),
        "changes": _changes(session.get_one(Job, prediction.id)),
        "reviews": [as_row(review) for review in session.scalars(reviews)],
        "outputs": [as_row(output) for output in session.scalars(outputs)],
    }


def _without_leads(prediction: Row) -> Row:
    """Of an erased study. The chain's digests keep these in SQL, but they lead to the patient."""
    changes = prediction["changes"]
    return prediction | {
        "changes": changes and {k: v for k, v in changes.items() if k not in _BODY_SIZE},
        "outputs": [each | {"sop_uid": None, "series_uid": None} for each in prediction["outputs"]],
    }


def study_history(session: Session, job_id: int) -> Row | None:
    """Everything about the study that this job or prediction belongs to."""
    job = session.get(Job, job_id)
    if job is None:
        return None
    study = session.get_one(Study, job.study_id)

    def rows(table: Any) -> list[Any]:
        return list(
            session.scalars(select(table).where(table.study_id == study.id).order_by(table.id))
        )

    predictions = [prediction_row(session, prediction) for prediction in rows(Prediction)]
    return {
        "id": job_id,
        "status": job.status,
        "study": as_row(study, "key", "salt", "search_name", "request"),
        "conflicts": conflict_notes(session, study.id),
        "instances": [as_row(instance, "study_id") for instance in rows(Instance)],
        "jobs": [
            as_row(job, "study_id", "attention", "severity", "request", "files")
            for job in rows(Job)
        ],
        "predictions": list(map(_without_leads, predictions)) if study.erased else predictions,
        "deliveries": [as_row(delivery, "study_id") for delivery in rows(Delivery)],
        "events": log.study_events(session, study.id),
        "listings": log.listings(session, study.id),
    }


def conflict_notes(session: Session, study_id: int) -> list[Row]:
    notes = []
    for other, count in conflicts(session, study_id).items():
        where = (
            "with other content" if other == study_id else f"under another identity (study {other})"
        )
        message = f"{count} instance UID(s) of this study also arrived {where}. Both are kept."
        notes.append({"study_id": other, "instances": count, "message": message})
    return notes
