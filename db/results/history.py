"""Gathers from SQL what `standing.judge` needs to know of one study."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from db import chain
from db.queue import outbox, rejections
from db.results.standing import MAIN_VALUES, History, Method, Revision
from db.states import ACTIVE, UNFINISHED, DeliveryState, JobKind, JobStatus
from db.tables import Document, Instance, Job, MeasuredValue, Prediction, Review, Study


@dataclass(frozen=True, kw_only=True)
class Input:
    """What a job read."""

    fingerprint: str
    slices: tuple[str, ...] = ()
    """A digest of each slice's pixels; none if they were not decoded."""
    identity: Mapping[str, str] | None = None
    """As the objects carry it; `None` if there is no cine."""


Retaken = Mapping[int, Input]
"""For predictions whose stored fingerprint is of an earlier version, their input read again."""


def reviews_of(session: Session, study_id: int) -> list[Review]:
    query = select(Review).join(Prediction).where(Prediction.study_id == study_id)
    return list(session.scalars(query.order_by(Review.id)))


def _revisions(session: Session, study_id: int, retaken: Retaken) -> dict[int, Revision]:
    own = Prediction.study_id == study_id
    gone = select(Instance.sha256).where(
        Instance.study_id == study_id, Instance.deleted_at.is_not(None)
    )
    values = select(MeasuredValue.prediction_id, MeasuredValue.key).join(Prediction).where(own)
    expired, rejected = set(session.scalars(gone)), rejections.hashes(session, study_id)
    measured = session.execute(values.where(MeasuredValue.key.in_(MAIN_VALUES))).all()
    query = select(Prediction, Document.settings, Document.identity, Document.inputs).join(Document)
    revisions: dict[int, Revision] = {}
    for row, settings, identity, inputs in session.execute(
        query.where(own).order_by(Prediction.id)
    ):
        read = retaken.get(row.id) or Input(fingerprint=row.selection, identity=identity)
        method = Method(model=row.model, software=row.software, settings=settings)
        base = revisions.get(row.corrects or 0)
        revisions[row.id] = Revision(
            id=row.id,
            fingerprint=base.fingerprint if base else read.fingerprint,
            identity=read.identity or (base.identity if base else None),
            method=base.method if base else method,
            refusal_code=row.refusal_code,
            corrected=base is not None,
            review_state=row.review_state,
            main_values=frozenset(key for number, key in measured if number == row.id),
            moved=row.moved_to is not None,
            expired=not expired.isdisjoint(inputs),
            images_rejected=not (row.refusal_code or rejected.isdisjoint(inputs)),
        )
    return revisions


def read_history(
    session: Session, study_id: int, *, hold: bool = False, retaken: Retaken | None = None
) -> History:
    study, revisions = (
        session.get_one(Study, study_id),
        _revisions(session, study_id, retaken or {}),
    )
    jobs = session.scalars(select(Job).where(Job.study_id == study_id)).all()
    unfinished = [job for job in jobs if job.status in UNFINISHED]

    def having(*statuses: JobStatus) -> Revision | None:
        return next((revisions[job.id] for job in jobs if job.status in statuses), None)

    current, reviews = having(JobStatus.ANALYSED, JobStatus.REFUSED), reviews_of(session, study_id)
    entries = outbox.entries(session, study_id)
    posted = [e for e in entries if e.state is DeliveryState.PENDING or e.may_have_arrived]
    own = [entry for entry in entries if current and entry.prediction_id == current.id]
    return History(
        revisions=tuple(revisions.values()),
        current=current,
        proposed=having(JobStatus.PROPOSED),
        latest_review=reviews[-1].id if reviews else 0,
        decision=max((review.id for review in reviews if not review.dismissal), default=None),
        unmeasured=study.generation > study.queued_generation
        or any(job.kind is JobKind.ANALYSE and job.actor == chain.SYSTEM for job in unfinished),
        correcting=any(job.kind is JobKind.CORRECT and job.status in ACTIVE for job in jobs),
        reporting=any(job.kind is JobKind.REVIEW for job in unfinished),
        last_posted=revisions[posted[-1].prediction_id] if posted else None,
        current_is_posted=bool(own) and not outbox.dropped(own),
        exposed=outbox.is_exposed(entries),
        hold=hold,
    )
