"""Appends to the hash-chained audit log, and digests the rows that its events vouch for."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from db.database import now
from db.tables import (
    Base,
    ChainHead,
    Document,
    Event,
    Job,
    Mention,
    Output,
    Prediction,
    Review,
    Study,
)

SYSTEM = "system"
IDENTITY = (
    "study_uid",
    "patient_id",
    "issuer",
    "patient_name",
    "birth_date",
    "study_date",
    "accession",
)


def digest(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"), default=datetime.isoformat)
    return hashlib.sha256(text.encode()).hexdigest()


def _columns(row: Base, names: str) -> list[Any]:
    """Named one by one, so that a column added later does not change old digests."""
    return [getattr(row, name) for name in names.split()]


def event_hash(previous: str, event: Event) -> str:
    return digest(previous, *_columns(event, "id at actor kind study_id details"))


def lock(session: Session) -> ChainHead:
    query = select(ChainHead).with_for_update().execution_options(populate_existing=True)
    return session.scalars(query).one()


def append(
    session: Session, kind: str, actor: str, study_id: int | None = None, **details: Any
) -> None:
    """The head stays locked until the transaction ends, so call this last.

    An event about several studies names their jobs or predictions in `shown`.
    """
    head = lock(session)
    event = Event(
        id=head.length + 1,
        at=now(session),
        actor=actor,
        kind=kind,
        study_id=study_id,
        details=json.loads(json.dumps(details)),
    )
    event.hash = event_hash(head.hash, event)
    head.length, head.hash = event.id, event.hash
    session.add(event)
    session.flush()
    if shown := set(details.get("shown", ())):
        session.execute(insert(Mention), [{"job_id": n, "event_id": event.id} for n in shown])


def head(session: Session) -> str:
    """As `audit verify --head` takes it."""
    row = session.scalars(select(ChainHead)).one()
    return f"{row.length}:{row.hash}"


def identity_digest(study: Study) -> str:
    return digest(study.salt, *(getattr(study, name) for name in IDENTITY))


def prediction_digest(
    job: Job, prediction: Prediction, document: Document, values: Mapping[str, float]
) -> str:
    return digest(
        _columns(job, "study_id kind actor request"),
        _columns(prediction, "id study_id revision corrects label refusal_code model software"),
        _columns(prediction, "scanner selection turnaround_s created_at"),
        _columns(document, "result settings inputs"),
        {key: float(value) for key, value in values.items()},
    )


def outputs_digest(outputs: Iterable[Output]) -> str:
    names = "id prediction_id kind name sha256 sop_class sop_uid series_uid phase"
    return digest(*sorted(_columns(output, names) for output in outputs))


def review_digest(review: Review) -> str:
    return digest(*_columns(review, "id prediction_id reviewer accepted label created_at"))


def erasable_digest(study: Study, content: Any) -> str:
    return digest(study.salt, content)


def source_digest(study: Study, document: Document) -> str | None:
    """Of whose images a prediction was made; `None` if it does not record that."""
    if document.identity is None and document.slices is None:
        return None
    return erasable_digest(study, [document.identity, document.slices])
