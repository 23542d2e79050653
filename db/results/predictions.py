"""Commits what a job made: the prediction, its events and its outbox rows, all or nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session

from db import chain
from db.database import now
from db.queue import jobs, outbox, rejections
from db.queue.requests import Analyse, Correct, request_of
from db.queue.studies import mark_used
from db.results import moves, verdicts
from db.results.history import Input, Retaken, read_history
from db.results.severity import severity
from db.results.standing import (
    NO_CINE,
    Corrected,
    History,
    Measured,
    Method,
    Place,
    Revision,
    Send,
    Verdict,
    judge,
)
from db.states import Attention, JobKind, JobStatus, Priority, ReviewState
from db.tables import Document, Job, MeasuredValue, Output, Prediction, Study

File = Mapping[str, Any]
"""The columns of an `Output` that describe a stored file."""


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What a job knows as soon as it has read its files."""

    read: Input
    inputs: Sequence[str]
    method: Method
    refusal_code: str | None = None
    retaken: Retaken = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What it then made of them."""

    result: dict[str, Any]
    values: Mapping[str, float]
    urgency: int
    label: str | None
    scanner: str
    revision: int
    series: list[Any]
    files: Sequence[File]


def next_revision(session: Session, study_id: int) -> int:
    """Counts what a PACS may have seen: results, and refusals that were reported."""
    written = exists().where(Output.prediction_id == Prediction.id)
    latest = select(func.max(Prediction.revision)).where(Prediction.study_id == study_id, written)
    return (session.scalar(latest) or 0) + 1


def add_outputs(
    session: Session, job: Job, prediction_id: int, files: Sequence[File]
) -> list[Output]:
    outputs = [Output(prediction_id=prediction_id, job_id=job.id, **file) for file in files]
    session.add_all(outputs)
    session.flush()
    return outputs


def _fact(
    history: History, study: Study, job: Job, evidence: Evidence, *, moved: bool
) -> Measured | Corrected:
    request = request_of(job)
    if isinstance(request, Correct):
        base, refused = history.revision(request.base), bool(evidence.refusal_code)
        return Corrected(base=base, seen_state=request.review_state, refused=refused)
    if not isinstance(request, Analyse):
        raise TypeError(f"a {job.kind} job makes no prediction")
    new = Revision(
        id=job.id,
        fingerprint=evidence.read.fingerprint,
        identity=evidence.read.identity,
        method=evidence.method,
        refusal_code=evidence.refusal_code,
        moved=moved,
    )
    return Measured(new=new, request=request, overtaken=job.generation < study.generation)


def commit(
    session: Session,
    lease: jobs.Lease,
    evidence: Evidence,
    outcome: Outcome | None,
    routes: outbox.Routes,
    *,
    hold: bool,
) -> Place | None:
    """Where the job's prediction belongs; `None` if the lease has passed on.

    With no `outcome`, the job ends here only if a prediction would add nothing.
    """
    relatives = moves.lock_with_relatives(session, lease.study_id)
    if (job := jobs.held_job(session, lease)) is None:
        return None
    study, elsewhere = session.get_one(Study, job.study_id), None
    if job.kind is JobKind.ANALYSE:
        elsewhere = moves.follow(session, study.id, relatives, evidence.read, evidence.inputs)
    history = read_history(session, study.id, hold=hold, retaken=evidence.retaken)
    verdict = judge(history, _fact(history, study, job, evidence, moved=bool(elsewhere)))
    if verdict.place is Place.UNCHANGED:
        _keep_current(session, job, history, verdict, routes)
    elif outcome is None:
        return verdict.place
    else:
        prediction = _store(session, job, evidence, outcome, verdict.place)
        if verdict.place is Place.CURRENT:
            verdicts.make_current(session, study, history, prediction)
        verdicts.post(session, prediction, verdict, routes)
        if job.attention and _may_be_misfiled(session, study, history):
            job.attention = Attention.MISFILED
        if elsewhere and verdict.place is not Place.SUPERSEDED:
            moves.move(session, prediction, elsewhere)
    verdicts.retire_proposed(session, study, history, verdict)
    mark_used(session, study.id, evidence.inputs)
    return verdict.place


def _may_be_misfiled(session: Session, study: Study, history: History) -> bool:
    """Whether the PACS holds a result of images that it says may not be this patient's."""
    void = history.exposed and history.last_posted and history.last_posted.images_rejected
    return bool(void) and rejections.doubt_the_patient(session, study.id)


def _keep_current(
    session: Session, job: Job, history: History, verdict: Verdict, routes: outbox.Routes
) -> None:
    """End a job that adds nothing. What an import made, and the PACS now asks for, is sent."""
    jobs.finish(session, job)
    if history.current is None or verdict.send is Send.NOTHING:
        return
    if history.current.refusal_code:  # it is reported once the study is quiet
        session.get_one(Job, history.current.id).priority = Priority.LIVE
    else:
        verdicts.post(session, session.get_one(Prediction, history.current.id), verdict, routes)


def _attention(evidence: Evidence, outcome: Outcome, place: Place) -> int | None:
    if place is Place.SUPERSEDED:
        return None
    if evidence.refusal_code and place is Place.CURRENT:
        return Attention.SETTLED if evidence.refusal_code == NO_CINE else Attention.REFUSED
    return Attention.UNREVIEWED + outcome.urgency


def _store(
    session: Session, job: Job, evidence: Evidence, outcome: Outcome, place: Place
) -> Prediction:
    study, moment, request = session.get_one(Study, job.study_id), now(session), request_of(job)
    is_live = job.priority == Priority.LIVE and job.actor == chain.SYSTEM
    since = min(study.last_arrival, job.created_at) if is_live else job.created_at
    read, method = evidence.read, evidence.method
    prediction = Prediction(
        id=job.id,
        study_id=study.id,
        revision=outcome.revision,
        corrects=request.base if isinstance(request, Correct) else None,
        is_current=False,
        review_state=ReviewState.UNREVIEWED,
        label=outcome.label,
        refusal_code=evidence.refusal_code,
        model=method.model,
        software=method.software,
        scanner=outcome.scanner,
        selection=read.fingerprint,
        turnaround_s=(moment - since).total_seconds(),
        created_at=moment,
    )
    session.add(prediction)
    session.flush()
    document = Document(
        prediction_id=job.id,
        result=outcome.result,
        settings=dict(method.settings),
        inputs=list(evidence.inputs),
        series=outcome.series,
        identity=dict(read.identity) if read.identity else None,
        slices=list(read.slices),
    )
    session.add(document)
    for key, value in outcome.values.items():
        low, high = outcome.result["intervals"].get(key, (None, None))
        session.add(MeasuredValue(prediction_id=job.id, key=key, value=value, low=low, high=high))
    outputs = add_outputs(session, job, job.id, outcome.files)
    status = JobStatus.PROPOSED if place is Place.PROPOSED else JobStatus.SUPERSEDED
    job.severity = severity(outcome.values)
    jobs.finish(session, job, status, _attention(evidence, outcome, place))
    chain.append(
        session,
        "corrected" if prediction.corrects else verdicts.current_status(prediction),
        job.actor,
        study.id,
        prediction=job.id,
        current=place is Place.CURRENT,
        proposed=place is Place.PROPOSED,
        digest=chain.prediction_digest(job, prediction, document, outcome.values),
        outputs=chain.outputs_digest(outputs),
        series=chain.erasable_digest(study, outcome.series),
        identity=chain.source_digest(study, document),
    )
    return prediction
