"""Carries out what `standing.judge` has decided, under the study's lock."""

from sqlalchemy import update
from sqlalchemy.orm import Session

from db import chain
from db.database import Conflict
from db.queue import outbox
from db.queue.studies import identify, lock_study
from db.results.standing import Cancel, History, Send, Verdict
from db.states import JobStatus
from db.tables import Document, Job, Prediction, Study


def locked(session: Session, prediction_id: int) -> tuple[Study, Prediction]:
    """For a person who wants to act on it."""
    prediction = session.get(Prediction, prediction_id)
    if prediction is None:
        raise Conflict(f"There is no prediction {prediction_id}.")
    study = lock_study(session, prediction.study_id)
    session.refresh(prediction)
    if study.erased:
        raise Conflict("This study has been erased.")
    return study, prediction


def supersede(session: Session, prediction_id: int) -> None:
    session.get_one(Prediction, prediction_id).is_current = False
    values = {"status": JobStatus.SUPERSEDED, "attention": None}
    session.execute(update(Job).where(Job.id == prediction_id).values(values))
    session.flush()


def retire_proposed(session: Session, study: Study, history: History, verdict: Verdict) -> None:
    if verdict.retires_proposed and history.proposed:
        supersede(session, history.proposed.id)
        chain.append(session, "retired", chain.SYSTEM, study.id, prediction=history.proposed.id)


def current_status(prediction: Prediction) -> JobStatus:
    return JobStatus.REFUSED if prediction.refusal_code else JobStatus.ANALYSED


def make_current(session: Session, study: Study, history: History, new: Prediction) -> None:
    """The study takes its identity, so that lists name the patient whom the objects name."""
    if history.current and history.current.id != new.id:
        supersede(session, history.current.id)
    new.is_current = True
    session.get_one(Job, new.id).status = current_status(new)
    if identity := session.get_one(Document, new.id).identity:
        identify(session, study, identity, chain.SYSTEM)


def post(
    session: Session,
    prediction: Prediction,
    verdict: Verdict,
    routes: outbox.Routes,
    *,
    only: str | None = None,
) -> int:
    """Bring the outbox into line, or `only` one destination's. Returns how many it added."""
    if verdict.cancel is not Cancel.NOTHING:
        keep = verdict.cancel is Cancel.ALL_BUT_WITHDRAWAL
        outbox.cancel(session, prediction.study_id, keep_withdrawal=keep, only=only)
    if verdict.send is Send.NOTHING:
        return 0
    outputs, count = outbox.latest_outputs(session, prediction.id), 0
    if verdict.send is Send.REPORT:
        # The images that an earlier acceptance wrote are no part of a withdrawal.
        latest = max((output.job_id for output in outputs), default=None)
        outputs = [output for output in outputs if prediction.id != output.job_id == latest]
    for name in [only] if only else routes:
        has = outbox.sent_to(session, prediction.study_id, name)
        wanted = [o for o in outputs if verdict.send is not Send.MISSING or o.id not in has]
        count += outbox.post(session, prediction.study_id, wanted, {name: routes[name]})
    return count
