"""A reviewer's corrections and decisions. Neither ever overwrites what they have not seen."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import exists, select, update
from sqlalchemy.orm import Session

from db import chain
from db.database import Conflict, now
from db.queue import jobs, outbox
from db.queue.requests import Correct, ReportDecision
from db.queue.studies import lock_study
from db.results.predictions import File, add_outputs
from db.states import ACTIVE, UNFINISHED, Attention, JobKind, JobStatus, ReviewState
from db.tables import Document, Instance, Job, Prediction, Review, Study


def latest_review(session: Session, prediction_id: int) -> Review | None:
    query = select(Review).where(Review.prediction_id == prediction_id)
    return session.scalar(query.order_by(Review.id.desc()).limit(1))


def _as_seen(
    session: Session, prediction_id: int, seen_review: int | None
) -> tuple[Study, Prediction]:
    """The prediction, under its study's lock, if it is still what the reviewer's page showed."""
    prediction = session.get(Prediction, prediction_id)
    if prediction is None:
        raise Conflict(f"There is no prediction {prediction_id}.")
    study = lock_study(session, prediction.study_id)
    session.refresh(prediction)
    if study.erased:
        raise Conflict("This study has been erased.")
    if not prediction.is_current:
        raise Conflict("A newer result has replaced this one. Open it, and decide again.")
    review = latest_review(session, prediction_id)
    if review and review.id != seen_review:
        raise Conflict(
            f"{review.reviewer} has reviewed this meanwhile. Reload to see the decision."
        )
    correcting = (
        Job.study_id == study.id,
        Job.kind == JobKind.CORRECT,
        Job.status.in_(ACTIVE),
    )
    if session.scalar(select(exists().where(*correcting))):
        raise Conflict("A correction of this result is being computed. Reload in a moment.")
    return study, prediction


def has_unmeasured_images(session: Session, study: Study) -> bool:
    """Whether images have arrived that no job has finished with."""
    unfinished = exists().where(
        Job.study_id == study.id,
        Job.kind == JobKind.ANALYSE,
        Job.actor == chain.SYSTEM,
        Job.status.in_(UNFINISHED),
    )
    return study.generation > study.queued_generation or bool(session.scalar(select(unfinished)))


def _check_images_are_kept(session: Session, prediction: Prediction) -> None:
    expired = select(Instance.sha256).where(
        Instance.study_id == prediction.study_id, Instance.deleted_at.is_not(None)
    )
    if set(session.scalars(expired)) & set(session.get_one(Document, prediction.id).inputs):
        raise Conflict("This result's images have expired. Have the PACS send the study again.")


def _check_acceptable(session: Session, study: Study, prediction: Prediction) -> None:
    if prediction.refusal_code:
        raise Conflict("A refusal has no result to accept.")
    if has_unmeasured_images(session, study):
        raise Conflict(
            "More images have arrived, and may change this result. Wait until they are measured, "
            "or retry their job if it has failed."
        )
    _check_images_are_kept(session, prediction)


def _close_overtaken_reports(session: Session, prediction: Prediction) -> None:
    waiting = select(Job).where(
        Job.study_id == prediction.study_id,
        Job.kind == JobKind.REVIEW,
        Job.status.in_([JobStatus.QUEUED, JobStatus.FAILED]),
    )
    for job in session.scalars(waiting.with_for_update()).all():
        if job.request["prediction"] == prediction.id:
            jobs.finish(session, job)


def request_correction(
    session: Session,
    prediction_id: int,
    changes: dict[str, Any],
    *,
    actor: str,
    seen_review: int | None,
) -> int:
    """Returns the job, whose id the new revision will have."""
    study, prediction = _as_seen(session, prediction_id, seen_review)
    _check_images_are_kept(session, prediction)
    request = Correct(base=prediction.id, review_state=prediction.review_state, changes=changes)
    job = jobs.enqueue(session, study, request, actor)
    chain.append(
        session, "correction_requested", actor, study.id, prediction=prediction.id, job=job.id
    )
    return job.id


def decide(
    session: Session,
    prediction_id: int,
    *,
    reviewer: str,
    accepted: bool,
    label: str | None,
    comment: str,
    seen_review: int | None,
) -> int:
    """Returns the job that writes the verified report."""
    study, prediction = _as_seen(session, prediction_id, seen_review)
    if accepted:
        _check_acceptable(session, study, prediction)
    _close_overtaken_reports(session, prediction)
    review = Review(
        prediction_id=prediction_id,
        reviewer=reviewer,
        accepted=accepted,
        label=label if accepted and label != prediction.label else None,
        comment=comment,
        created_at=now(session),
    )
    session.add(review)
    prediction.review_state = ReviewState.ACCEPTED if accepted else ReviewState.REJECTED
    session.execute(update(Job).where(Job.id == prediction_id).values(attention=Attention.SETTLED))
    outbox.cancel(session, study.id)
    request = ReportDecision(prediction=prediction_id, review=review.id)
    job = jobs.enqueue(session, study, request, reviewer)
    chain.append(
        session,
        "reviewed",
        reviewer,
        study.id,
        prediction=prediction_id,
        review=review.id,
        decision=prediction.review_state,
        digest=chain.review_digest(review),
        comment=chain.erasable_digest(study, comment),
    )
    return job.id


def check_none_is_unsent(session: Session, study_ids: Sequence[int]) -> None:
    """Erasure would take away the only means of withdrawing a wrong result from the PACS."""
    for study_id in study_ids:
        if outbox.review_is_pending(session, study_id) or outbox.is_owed(
            session, study_id, from_review=True
        ):
            raise Conflict(
                "A reviewer's decision has not reached the PACS yet, and erasure would cancel it. "
                "Wait for it, or use `cinebeat erase --even-if-unsent`."
            )


def commit_report(session: Session, job: Job, files: Sequence[File], routes: outbox.Routes) -> bool:
    """Whether what a `review` or `notice` job wrote was stored. It is sent unless overtaken."""
    prediction = session.get_one(Prediction, job.request["prediction"])
    review = latest_review(session, prediction.id)
    jobs.finish(session, job)
    if (review.id if review else None) != job.request.get("review"):
        return False
    outputs = add_outputs(session, job, prediction.id, files)
    posted = outbox.reports_to_replace(session, job.study_id)
    # A withdrawal must reach the PACS even if a newer result exists, unless that one was posted.
    withdraws = review is not None and not review.accepted
    overtaken = any(report.prediction_id > prediction.id for report in posted)
    if prediction.is_current or (withdraws and not overtaken):
        outbox.cancel(session, job.study_id)
        first = [o for o in outbox.latest_outputs(session, prediction.id) if o not in outputs]
        for destination, kinds in routes.items():
            owed = (
                []
                if withdraws
                else [o for o in first if not outbox.was_sent(session, o, destination)]
            )
            outbox.post(session, job.study_id, [*owed, *outputs], {destination: kinds})
    chain.append(
        session,
        "reported",
        job.actor,
        job.study_id,
        prediction=prediction.id,
        job=job.id,
        outputs=chain.outputs_digest(outputs),
    )
    return True
