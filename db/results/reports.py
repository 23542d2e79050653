"""Reports on a prediction that exists already: of a decision, of a refusal, or the same again."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import exists, select
from sqlalchemy.orm import Session, aliased

from db import chain
from db.database import Conflict, now
from db.queue import jobs, outbox
from db.queue.requests import ReportRefusal
from db.queue.studies import lock_study
from db.results import verdicts
from db.results.history import read_history
from db.results.predictions import File, add_outputs
from db.results.standing import Reported, ResendAsked, Send, judge
from db.states import UNFINISHED, Attention, JobKind, JobStatus, Priority
from db.tables import Job, Output, Prediction, Study


def unreported_refusals(session: Session, patience: timedelta) -> list[int]:
    """Refusals of live cardiac studies to which nothing at all has come for this long."""
    moment, other = now(session), aliased(Job)
    notice = (other.kind == JobKind.NOTICE) & (other.id > Job.id)
    settled = (other.generation == Study.generation) | exists().where(Output.job_id == other.id)
    dealt_with = exists().where(
        other.study_id == Job.study_id, (notice & settled) | other.status.in_(UNFINISHED)
    )
    query = (
        select(Job.id)
        .join(Study)
        .where(Job.attention == Attention.REFUSED, Job.status == JobStatus.REFUSED)
        .where(Job.priority == Priority.LIVE, ~dealt_with)
        .where(Study.generation == Study.queued_generation)
    )
    for time in (Job.finished_at, Study.last_arrival):  # one in the future is no reason to wait
        query = query.where(~time.between(moment - patience, moment))
    return list(session.scalars(query))


def enqueue_notice(session: Session, prediction_id: int, patience: timedelta) -> None:
    study = lock_study(session, session.get_one(Prediction, prediction_id).study_id)
    if prediction_id in unreported_refusals(session, patience):
        jobs.enqueue(session, study, ReportRefusal(prediction=prediction_id), chain.SYSTEM)


def commit_report(
    session: Session,
    job: Job,
    prediction_id: int,
    review_id: int | None,
    files: Sequence[File],
    routes: outbox.Routes,
) -> bool:
    """Whether what the job wrote was stored. That of the decision in force is, sent or not."""
    prediction, history = (
        session.get_one(Prediction, prediction_id),
        read_history(session, job.study_id),
    )
    verdict = judge(history, Reported(on=history.revision(prediction_id), review=review_id))
    jobs.finish(session, job)
    if verdict.send is Send.NOTHING and (review_id is None or review_id != history.decision):
        return False
    outputs = add_outputs(session, job, prediction_id, files)
    verdicts.post(session, prediction, verdict, routes)
    chain.append(
        session,
        "reported",
        job.actor,
        job.study_id,
        prediction=prediction_id,
        job=job.id,
        outputs=chain.outputs_digest(outputs),
    )
    return True


def resend(
    session: Session,
    prediction_id: int,
    routes: outbox.Routes,
    actor: str,
    *,
    hold: bool,
    only: str | None = None,
) -> int:
    """Send a current result again, now. Returns how many objects were posted."""
    study, prediction = verdicts.locked(session, prediction_id)
    history = read_history(session, study.id, hold=hold)
    verdict = judge(history, ResendAsked(of=history.revision(prediction_id)))
    if not (count := verdicts.post(session, prediction, verdict, routes, only=only)):
        raise Conflict(f"Prediction {prediction_id} has nothing to send.")
    chain.append(session, "resent", actor, study.id, prediction=prediction_id, objects=count)
    return count
