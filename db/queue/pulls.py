"""Studies that are being fetched from a source. None is analysed until the whole of it is here."""

from datetime import datetime, time, timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, delete, exists, select, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from db import chain
from db.database import now
from db.queue.requests import LIVE, Analyse, analysis_request, stored
from db.states import Priority
from db.tables import Instance, Job, Prediction, Pull, Study

HOLD = timedelta(minutes=10)
"""After this long with no word from its pull, what has come of a study is analysed."""
MEMORY = timedelta(days=16)
"""Longer than any source looks back."""
ERASED = "erased"
"""In place of a digest of the contents."""
INSERTS: dict[str, Any] = {"sqlite": sqlite.insert, "postgresql": postgresql.insert}


class Origin(StrEnum):
    UNASKED = "unasked"
    """As far as it says: not every archive marks what it sends for a C-MOVE."""
    MOVED = "moved"
    """It came to the listener, marked as the answer to our C-MOVE."""
    FETCHED = "fetched"
    """By C-GET or WADO-RS."""


def is_held(study_uid: Any) -> ColumnElement[bool]:
    return exists().where(Pull.study_uid == study_uid)


def _set(session: Session, uid: str, **values: Any) -> None:
    values.setdefault("touched_at", now(session))
    new = {"key": chain.digest(uid), "request": {}} | values
    row = INSERTS[session.get_bind().dialect.name](Pull).values(new)
    session.execute(row.on_conflict_do_update(index_elements=["key"], set_=values))


def hold(
    session: Session, study_uid: str, patient_id: str, request: Analyse, mover: str | None
) -> None:
    """`request` is what the images ask for that `mover` sends to the listener."""
    terms = {"request": stored(request), "patient": chain.digest(study_uid, patient_id)}
    _set(session, study_uid, study_uid=study_uid, mover=mover, first_sender=None, **terms)


def renew(session: Session, study_uid: str) -> None:
    held = update(Pull).where(Pull.study_uid == study_uid)
    session.execute(held.values(touched_at=now(session)))


def release(session: Session, study_uid: str, contents: str | None) -> None:
    _set(session, study_uid, study_uid=None, contents=contents)


def request_at_listener(
    session: Session, study_uid: str, patient_id: str, sender: str, origin: Origin
) -> Analyse | None:
    """`None` if a C-MOVE brought it, but not of a study and a patient that a pull asked for.

    An archive sends all of a move in one way, so images that come in two ways show that the study
    is being pushed as well. It is then live, and no longer waits for the pull.
    """
    pull, moved = session.get(Pull, chain.digest(study_uid)), origin is Origin.MOVED
    patients = {chain.digest(study_uid, each) for each in (patient_id, "")}
    if moved and not (pull and pull.patient in patients):
        return None
    if pull is None or not (moved or pull.study_uid):
        return LIVE
    way = "marked" if moved else "source" if sender == pull.mover else "other"
    pull.first_sender = pull.first_sender or way
    if pull.first_sender == way and (moved or pull.mover):
        return analysis_request(pull.request)
    pull.study_uid = None
    return LIVE


def was_fetched(session: Session, study_uid: str, contents: str) -> bool:
    """One that has been erased counts as fetched, whatever it holds now."""
    same = Pull.key == chain.digest(study_uid), Pull.contents.in_([contents, ERASED])
    return bool(session.scalar(select(exists().where(*same))))


def erase(session: Session, study: Study) -> None:
    """Of a study that polling could still find, a digest stays, with no time to link it by."""
    session.execute(delete(Pull).where(Pull.key == chain.digest(study.study_uid)))
    day = datetime.combine(now(session), time.min)
    if study.study_date >= f"{day - MEMORY:%Y%m%d}":
        _set(session, study.study_uid, contents=ERASED, touched_at=day)


def _abandoned(session: Session) -> tuple[ColumnElement[bool], ...]:
    moment = now(session)
    return Pull.study_uid.is_not(None), ~Pull.touched_at.between(moment - HOLD, moment + HOLD)


def any_abandoned(session: Session) -> bool:
    return bool(session.scalar(select(exists().where(*_abandoned(session)))))


def release_abandoned(session: Session) -> None:
    session.execute(update(Pull).where(*_abandoned(session)).values(study_uid=None))


def forget_old(session: Session) -> None:
    session.execute(delete(Pull).where(Pull.touched_at < now(session) - MEMORY))


def studies_of(session: Session, study_uid: str, patient_id: str) -> list[int]:
    """Under any patient, if the source names none."""
    theirs = [Study.patient_id == patient_id] if patient_id else []
    query = select(Study.id).where(Study.study_uid == study_uid, *theirs)
    return list(session.scalars(query.order_by(Study.id)))


def kept_uids(session: Session, study_ids: list[int]) -> set[str]:
    kept = Instance.study_id.in_(study_ids), Instance.deleted_at.is_(None)
    return set(session.scalars(select(Instance.sop_uid).where(*kept)))


def is_arriving(session: Session, study_uid: str) -> bool:
    """Whether someone is sending it."""
    waiting = Study.study_uid == study_uid, Study.generation > Study.queued_generation
    return bool(session.scalar(select(exists().where(*waiting, ~is_held(Study.study_uid)))))


def measured_live(session: Session, within: timedelta) -> list[Study]:
    """Studies that a PACS sent, and that got a result this recently."""
    query = select(Study).join(Prediction).join(Job, Job.id == Prediction.id)
    query = query.where(Prediction.created_at > now(session) - within, Prediction.is_current)
    query = query.where(Prediction.refusal_code.is_(None), Job.priority < Priority.BACKGROUND)
    return list(session.scalars(query.where(~Study.erased).order_by(Study.id)))
