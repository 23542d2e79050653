"""A reviewer's corrections and decisions. Neither ever overwrites what they have not seen."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from db import chain
from db.database import now
from db.queue import jobs
from db.queue.requests import Correct, ReportDecision
from db.results import verdicts
from db.results.history import read_history
from db.results.standing import CorrectionAsked, Decided, History, Place, judge
from db.states import Attention, JobKind, JobStatus, ReviewState
from db.tables import Document, Job, Prediction, Review, Study

SUGGESTED = "suggested"
"""As a label: the cascade's own, whatever an earlier reviewer chose."""


def request_correction(
    session: Session,
    prediction_id: int,
    changes: dict[str, Any],
    *,
    actor: str,
    seen_review: int | None,
) -> int:
    """Returns the job, whose id the new revision will have."""
    study, prediction = verdicts.locked(session, prediction_id)
    history = read_history(session, study.id)
    judge(history, CorrectionAsked(base=history.revision(prediction_id), seen_review=seen_review))
    request = Correct(base=prediction_id, review_state=prediction.review_state, changes=changes)
    job = jobs.enqueue(session, study, request, actor)
    chain.append(
        session, "correction_requested", actor, study.id, prediction=prediction_id, job=job.id
    )
    return job.id


def in_force(session: Session, history: History) -> Review | None:
    return session.get_one(Review, history.decision) if history.decision else None


def chosen_label(session: Session, history: History) -> str | None:
    """The pattern that the decision in force put in place of the suggested one."""
    return earlier.label if (earlier := in_force(session, history)) else None


def _close_overtaken_reports(session: Session, study_id: int) -> None:
    waiting = select(Job).where(
        Job.study_id == study_id,
        Job.kind.in_([JobKind.REVIEW, JobKind.NOTICE]),
        Job.status.in_([JobStatus.QUEUED, JobStatus.FAILED]),
    )
    for job in session.scalars(waiting.with_for_update()).all():
        jobs.finish(session, job)


def _label(session: Session, history: History, on: Prediction, asked: str | None) -> str | None:
    label = asked or chosen_label(session, history)
    return None if label in (SUGGESTED, on.label) else label


def _impression(
    session: Session, earlier: Review | None, on: Prediction, asked: str | None
) -> str | None:
    """A text on another revision is not kept, because it may quote numbers that have changed."""
    if asked is None:
        return earlier.impression if earlier and earlier.prediction_id == on.id else None
    by_rule = session.get_one(Document, on.id).result.get("impression", "")
    return None if asked.split() in ([], by_rule.split()) else asked


def _wall_motion(earlier: Review | None, asked: Sequence[str | None] | None) -> list[Any] | None:
    if asked is None:
        return earlier.wall_motion if earlier else None
    return list(asked) if any(asked) else None


def reading_digest(study: Study, review: Review) -> str | None:
    """Of the reviewer's impression and wall motion; `None` if they gave neither."""
    reading = [review.impression, review.wall_motion]
    return None if reading == [None, None] else chain.erasable_digest(study, reading)


def decide(
    session: Session,
    prediction_id: int,
    *,
    reviewer: str,
    signature: str | None = None,
    accepted: bool,
    label: str | None,
    comment: str,
    seen_review: int | None,
    confirm_missing_values: bool = False,
    impression: str | None = None,
    wall_motion: Sequence[str | None] | None = None,
) -> int:
    """Returns the review's id. Where a choice is `None`, an earlier reviewer's is kept."""
    study, prediction = verdicts.locked(session, prediction_id)
    history = read_history(session, study.id)
    fact = Decided(
        on=history.revision(prediction_id),
        accepted=accepted,
        seen_review=seen_review,
        confirm_missing_values=confirm_missing_values,
    )
    verdict, earlier = judge(history, fact), in_force(session, history)
    review = Review(
        prediction_id=prediction_id,
        reviewer=signature or reviewer,
        accepted=accepted,
        label=_label(session, history, prediction, label) if accepted else None,
        comment=comment,
        impression=_impression(session, earlier, prediction, impression) if accepted else None,
        wall_motion=_wall_motion(earlier, wall_motion) if accepted else None,
        dismissal=verdict.place is Place.SUPERSEDED,
        created_at=now(session),
    )
    session.add(review)
    prediction.review_state = ReviewState.ACCEPTED if accepted else ReviewState.REJECTED
    if review.dismissal:
        verdicts.supersede(session, prediction_id)
    else:
        _close_overtaken_reports(session, study.id)
        session.get_one(Job, prediction_id).attention = Attention.SETTLED
        verdicts.post(session, prediction, verdict, {})
        request = ReportDecision(prediction=prediction_id, review=review.id)
        jobs.enqueue(session, study, request, reviewer)
        verdicts.make_current(session, study, history, prediction)
    chain.append(
        session,
        "reviewed",
        reviewer,
        study.id,
        prediction=prediction_id,
        review=review.id,
        decision=prediction.review_state,
        current=prediction.is_current,
        digest=chain.review_digest(review),
        comment=chain.erasable_digest(study, comment),
        reading=reading_digest(study, review),
    )
    return review.id
