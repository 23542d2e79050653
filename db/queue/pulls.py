"""Studies that are being fetched from a source. None is analysed until the whole of it is here."""

from datetime import datetime, time, timedelta
from typing import Any

from sqlalchemy import ColumnElement, delete, exists, select, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from db import chain
from db.database import now
from db.queue.requests import Analyse, analysis_request, stored
from db.states import Priority
from db.tables import Instance, Job, Prediction, Pull, Study

HOLD = timedelta(minutes=10)
"""After this long with no word from its pull, what has come of a study is analysed."""
MEMORY = timedelta(days=16)
"""Longer than any source looks back."""
ERASED = "erased"
"""In place of a digest of the contents."""
INSERTS: dict[str, Any] = {"sqlite": sqlite.insert, "postgresql": postgresql.insert}


def is_held(study_uid: Any) -> ColumnElement[bool]:
    return exists().where(Pull.study_uid == study_uid)


def _set(session: Session, uid: str, **values: Any) -> None:
    values.setdefault("touched_at", now(session))
    row = INSERTS[session.get_bind().dialect.name](Pull).values(key=chain.digest(uid), **values)
    session.execute(row.on_conflict_do_update(index_elements=["key"], set_=values))


def hold(session: Session, study_uid: str, at_listener: Analyse) -> None:
    """`at_listener` is what its images ask for if they arrive there meanwhile."""
    _set(session, study_uid, study_uid=study_uid, request=stored(at_listener))


def release(session: Session, study_uid: str, contents: str | None) -> None:
    _set(session, study_uid, study_uid=None, request={}, contents=contents)


def request_at_listener(session: Session, study_uid: str) -> Analyse:
    fields = session.scalar(select(Pull.request).where(Pull.study_uid == study_uid))
    return analysis_request(fields or {})


def was_fetched(session: Session, study_uid: str, contents: str) -> bool:
    """One that has been erased counts as fetched, whatever it holds now."""
    same = Pull.key == chain.digest(study_uid), Pull.contents.in_([contents, ERASED])
    return bool(session.scalar(select(exists().where(*same))))


def erase(session: Session, study: Study) -> None:
    """Of a study that polling could still find, a digest stays, with no time to link it by."""
    session.execute(delete(Pull).where(Pull.key == chain.digest(study.study_uid)))
    day = datetime.combine(now(session), time.min)
    if study.study_date >= f"{day - MEMORY:%Y%m%d}":
        _set(session, study.study_uid, request={}, contents=ERASED, touched_at=day)


def _abandoned(session: Session) -> tuple[ColumnElement[bool], ...]:
    moment = now(session)
    return Pull.study_uid.is_not(None), ~Pull.touched_at.between(moment - HOLD, moment + HOLD)


def any_abandoned(session: Session) -> bool:
    return bool(session.scalar(select(exists().where(*_abandoned(session)))))


def release_abandoned(session: Session) -> None:
    session.execute(update(Pull).where(*_abandoned(session)).values(study_uid=None))


def forget_old(session: Session) -> None:
    session.execute(delete(Pull).where(Pull.touched_at < now(session) - MEMORY))


def studies_of(session: Session, study_uid: str, patient_id: str, since: datetime) -> list[int]:
    """Under this patient, or under any to whom images came `since`: an archive's index need not
    agree with its files."""
    theirs = (Study.patient_id == patient_id) | (Study.last_arrival >= since)
    query = select(Study.id).where(Study.study_uid == study_uid, theirs)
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
