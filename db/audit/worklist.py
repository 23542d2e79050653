"""What a reviewer is shown: the studies that wait, and what else is known of a patient."""

from collections.abc import Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from db.audit.queries import (
    Filter,
    Row,
    listing,
    page_of,
    with_limits,
)
from db.chain import IDENTITY
from db.queue.studies import contradict
from db.states import JobStatus, ReviewState
from db.tables import (
    Document,
    Job,
    Prediction,
    Study,
)


def waiting_rows(session: Session, by: Filter, *, limit: int, offset: int = 0) -> list[Row]:
    chosen = select(Job.id).where(Job.attention.is_not(None)).limit(limit).offset(offset)
    rows = page_of(session, by, chosen, Job.attention.desc(), Job.id.desc())
    documents = select(Document.prediction_id, Document.result)
    wanted = documents.where(Document.prediction_id.in_([row["id"] for row in rows]))
    results = {number: result for number, result in session.execute(wanted)}  # noqa: C416
    places = select(Job.id, Job.attention).where(Job.id.in_([row["id"] for row in rows]))
    attention = {number: place for number, place in session.execute(places)}  # noqa: C416
    return [
        row | {"result": results.get(row["id"]), "attention": attention[row["id"]]} for row in rows
    ]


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
        listing()
        .where(*same, *usable, Prediction.moved_to.is_(None))
        .order_by(Study.study_date.desc())
    )
    return list(map(with_limits, session.execute(query).mappings()))


def other_identities(study: Row, shown: Mapping[str, str]) -> list[Mapping[str, str]]:
    """Those that the study's instances have carried, and that contradict the one shown."""
    seen = [*(study["identities"] or []), {name: study[name] for name in IDENTITY}]
    others = [other for other in seen if contradict(other, shown, *IDENTITY)]
    return [other for index, other in enumerate(others) if other not in others[:index]]
