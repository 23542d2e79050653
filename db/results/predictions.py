"""Commits what a job made: the prediction, its events and its outbox rows, all or nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import exists, func, select, update
from sqlalchemy.orm import Session

from db import chain
from db.database import now
from db.queue import jobs, outbox
from db.queue.requests import LIVE, Analyse, Batch, Correct, ReportRefusal, request_of
from db.queue.studies import lock_study
from db.states import Attention, JobKind, JobStatus, Priority, ReviewState
from db.tables import Document, Instance, Job, MeasuredValue, Output, Prediction, Study

File = Mapping[str, Any]
"""The columns of an `Output` that describe a stored file."""

NO_CINE = "no_cine"
"""The refusal of a study that is not cardiac: nobody waits for it."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    result: dict[str, Any]
    values: Mapping[str, float]
    urgency: int
    label: str | None
    refusal_code: str | None
    model: str
    software: str
    scanner: str
    selection: str
    revision: int
    settings: dict[str, Any]
    inputs: Sequence[str]
    series: list[Any]
    files: Sequence[File]


def current(session: Session, study_id: int) -> Prediction | None:
    return session.scalar(
        select(Prediction).where(Prediction.study_id == study_id, Prediction.is_current)
    )


def next_revision(session: Session, study_id: int) -> int:
    """Counts what a PACS may have seen: results, and refusals that were reported."""
    written = exists().where(Output.prediction_id == Prediction.id)
    latest = select(func.max(Prediction.revision)).where(Prediction.study_id == study_id, written)
    return (session.scalar(latest) or 0) + 1


def _has_human_work(prediction: Prediction) -> bool:
    return prediction.review_state != ReviewState.UNREVIEWED or prediction.corrects is not None


def adds_nothing(
    session: Session, job: Job, selection: str, model: str, retaken: Mapping[str, str]
) -> bool:
    """After a change of model, a stray key image must not undo a review of the same images."""
    old = current(session, job.study_id)
    if (
        job.kind != JobKind.ANALYSE
        or old is None
        or retaken.get(old.selection, old.selection) != selection
    ):
        return False
    return old.model == model or (request_of(job) == LIVE and _has_human_work(old))


def add_outputs(
    session: Session, job: Job, prediction_id: int, files: Sequence[File]
) -> list[Output]:
    outputs = [Output(prediction_id=prediction_id, job_id=job.id, **file) for file in files]
    session.add_all(outputs)
    session.flush()
    return outputs


def _may_become_current(study: Study, job: Job, old: Prediction | None, outcome: Outcome) -> bool:
    loses_result = outcome.refusal_code and old is not None and old.refusal_code is None
    if isinstance(request := request_of(job), Correct):
        seen = request.base, request.review_state
        return old is not None and (old.id, old.review_state) == seen and not loses_result
    if job.generation < study.generation:
        return False
    if outcome.refusal_code == NO_CINE and loses_result:
        return False  # its images have expired, and something unrelated has arrived
    protected = old is not None and _has_human_work(old)
    return not (isinstance(request, Batch) and protected and not request.replace_reviewed)


def _delivers(job: Job) -> bool:
    return isinstance(request := request_of(job), Analyse) and request.deliver


def _attention(outcome: Outcome) -> int:
    if outcome.refusal_code:
        return Attention.SETTLED if outcome.refusal_code == NO_CINE else Attention.REFUSED
    return Attention.UNREVIEWED + outcome.urgency


def commit_prediction(
    session: Session, job: Job, outcome: Outcome, routes: outbox.Routes, *, hold: bool
) -> bool:
    """Whether it was stored. With `hold`, nothing is sent before it is accepted."""
    study, moment = session.get_one(Study, job.study_id), now(session)
    old = current(session, study.id)
    if adds_nothing(session, job, outcome.selection, outcome.model, {}):
        keep_current(session, job, outcome.inputs, routes, hold=hold)
        return False
    is_current = _may_become_current(study, job, old, outcome)
    # What the PACS is still owed for the old result, it is now owed for the new one.
    wanted = _delivers(job) or (job.kind == JobKind.ANALYSE and outbox.is_owed(session, study.id))
    posted = is_current and wanted and not hold and bool(outcome.files)
    if is_current and old:
        # A reviewer's report, above all a withdrawal, still goes unless this result replaces it.
        if posted or not outbox.is_owed(session, study.id, from_review=True):
            outbox.cancel(session, study.id)
        old.is_current = False
        session.execute(
            update(Job).where(Job.id == old.id).values(status=JobStatus.SUPERSEDED, attention=None)
        )
        session.flush()
    since = (
        study.last_arrival
        if job.priority == Priority.LIVE and job.actor == chain.SYSTEM
        else job.created_at
    )
    corrected = job.kind == JobKind.CORRECT and not outcome.refusal_code
    prediction = Prediction(
        id=job.id,
        study_id=study.id,
        revision=outcome.revision,
        corrects=job.request.get("base"),
        is_current=is_current,
        review_state=ReviewState.UNREVIEWED,
        label=outcome.label,
        refusal_code=outcome.refusal_code,
        model=outcome.model,
        software=outcome.software,
        scanner=outcome.scanner,
        selection=old.selection if old and corrected else outcome.selection,
        turnaround_s=(moment - min(since, job.created_at)).total_seconds(),
        created_at=moment,
    )
    session.add(prediction)
    session.flush()
    document = Document(
        prediction_id=job.id,
        result=outcome.result,
        settings=outcome.settings,
        inputs=list(outcome.inputs),
        series=outcome.series,
    )
    session.add(document)
    session.add_all(
        MeasuredValue(prediction_id=job.id, key=key, value=value)
        for key, value in outcome.values.items()
    )
    outputs = add_outputs(session, job, job.id, outcome.files)
    mark_used(session, study.id, outcome.inputs)
    if posted:
        outbox.post(session, study.id, outputs, routes)
    status = JobStatus.REFUSED if outcome.refusal_code else JobStatus.ANALYSED
    if is_current:
        jobs.finish(session, job, status, _attention(outcome))
    else:
        jobs.finish(session, job, JobStatus.SUPERSEDED)
    chain.append(
        session,
        "corrected" if job.kind == JobKind.CORRECT else status,
        job.actor,
        study.id,
        prediction=job.id,
        current=is_current,
        digest=chain.prediction_digest(job, prediction, document, outcome.values),
        outputs=chain.outputs_digest(outputs),
        series=chain.erasable_digest(study, outcome.series),
    )
    return True


def keep_current(
    session: Session, job: Job, inputs: Sequence[str], routes: outbox.Routes, *, hold: bool
) -> None:
    """End a job that adds nothing. An imported result that the PACS now asks for is sent to it."""
    mark_used(session, job.study_id, inputs)
    jobs.finish(session, job)
    old = current(session, job.study_id)
    if old is None or not _delivers(job) or _has_human_work(old):
        return
    if old.refusal_code:
        session.execute(update(Job).where(Job.id == old.id).values(priority=Priority.LIVE))
    elif not (hold or outbox.was_posted(session, old.id)):
        outbox.post(session, job.study_id, outbox.latest_outputs(session, old.id), routes)


def mark_used(session: Session, study_id: int, hashes: Sequence[str]) -> None:
    for start in range(0, len(hashes), 5000):
        batch = Instance.sha256.in_(hashes[start : start + 5000])
        session.execute(
            update(Instance).where(Instance.study_id == study_id, batch).values(used=True)
        )


def unreported_refusals(session: Session, patience: timedelta) -> list[int]:
    """Refusals of live cardiac studies that have stood this long, with nothing new arriving."""
    cutoff = now(session) - patience
    notice = Job.__table__.alias()
    reported = exists().where(
        notice.c.study_id == Job.study_id, notice.c.kind == JobKind.NOTICE, notice.c.id > Job.id
    )
    query = (
        select(Job.id)
        .join(Study)
        .where(Job.attention == Attention.REFUSED, Job.status == JobStatus.REFUSED)
        .where(Job.priority == Priority.LIVE, Job.finished_at <= cutoff, ~reported)
        .where(Study.generation == Study.queued_generation)
    )
    return list(session.scalars(query))


def enqueue_notice(session: Session, prediction_id: int, patience: timedelta) -> None:
    study = lock_study(session, session.get_one(Prediction, prediction_id).study_id)
    if prediction_id in unreported_refusals(session, patience):
        jobs.enqueue(session, study, ReportRefusal(prediction=prediction_id), chain.SYSTEM)
