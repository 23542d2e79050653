"""What a reviewer is shown: the studies that wait, and what else is known of a patient."""

from collections.abc import Mapping

from sqlalchemy import func, select
from sqlalchemy.orm import Session, aliased

from db.audit.queries import (
    Filter,
    Row,
    listing,
    page_of,
)
from db.chain import IDENTITY
from db.queue.studies import contradict
from db.results.standing import NO_CINE
from db.states import Attention, JobStatus, ReviewState
from db.tables import (
    Document,
    Job,
    Prediction,
    Study,
)

_TURN = Job.attention.desc(), Job.severity.desc(), Job.study_id, Job.id
"""Within a rank the worst, then the oldest. A corrected revision keeps its study's age."""
_FOR_REVIEW = Job.attention >= Attention.UNREVIEWED, Job.attention != Attention.FAILED


def waiting_rows(
    session: Session, by: Filter, *, limit: int, offset: int = 0, before: int | None = None
) -> list[Row]:
    """What waits, from `offset`; then what is settled, newest first.

    With `before`, only the settled rows below that id. A study with no cine is listed only
    when its patient, its accession number or the refusals are asked for.
    """
    rows: list[Row] = []
    if before is None:
        waiting = select(Job.id).where(Job.attention > Attention.SETTLED)
        rows = page_of(session, by, waiting.limit(limit).offset(offset), *_TURN)
    if len(rows) < limit:
        settled = select(Job.id).where(Job.attention == Attention.SETTLED)
        if before is not None:
            settled = settled.where(Job.id < before)
        if not (by.patient or by.accession or by.status):
            settled = settled.where(Prediction.refusal_code.is_distinct_from(NO_CINE))
        rows += page_of(session, by, settled.limit(limit - len(rows)), Job.id.desc())
    details = _details(session, [row["id"] for row in rows])
    return [row | details[row["id"]] for row in rows]


def _details(session: Session, ids: list[int]) -> dict[int, Row]:
    earlier = aliased(Job)
    first_job = select(func.min(earlier.created_at)).where(earlier.study_id == Job.study_id)
    query = (
        select(Job.id, Job.attention, Document.result, Study.last_arrival)
        .add_columns(first_job.scalar_subquery())
        .join(Study, Study.id == Job.study_id)
        .outerjoin(Document, Document.prediction_id == Job.id)
        .where(Job.id.in_(ids))
    )
    return {
        number: {"attention": attention, "result": result, "arrived_at": min(moments)}
        for number, attention, result, *moments in session.execute(query)
    }


def count_for_review(session: Session) -> int:
    return session.scalar(select(func.count()).where(*_FOR_REVIEW)) or 0


def next_for_review(session: Session, after: int | None) -> int | None:
    """The first in turn of another study; but if `after` still waits, the one that follows it."""
    turns = session.execute(select(Job.id, Job.study_id).where(*_FOR_REVIEW).order_by(*_TURN)).all()
    seen = session.scalar(select(Job.study_id).where(Job.id == after))
    place = next((index for index, (number, _) in enumerate(turns) if number == after), 0)
    return next((number for number, study in turns[place:] if study != seen), None)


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
    return list(map(dict, session.execute(query).mappings()))


def other_identities(study: Row, shown: Mapping[str, str]) -> list[Mapping[str, str]]:
    """Those that the study's instances have carried, and that contradict the one shown."""
    seen = [*(study["identities"] or []), {name: study[name] for name in IDENTITY}]
    others = [other for other in seen if contradict(other, shown, *IDENTITY)]
    return [other for index, other in enumerate(others) if other not in others[:index]]
