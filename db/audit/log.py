"""Searches the log of events."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import product
from typing import Any

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import Session

from db.audit.queries import Row
from db.database import now
from db.tables import Event, Job, Mention, Prediction

TOPICS = {
    "logins": ("login", "login_failed", "locked_out", "logout"),
    "accounts": ("user_added", "user_changed", "token_added", "token_revoked"),
    "exports": ("exported", "training_exported"),
    "views": ("viewed", "searched"),
    "decisions": ("corrected", "reviewed"),
    "erasures": ("erased", "unowned_erased", "expired"),
}
_DONE_TO_AN_ACCOUNT = (*TOPICS["accounts"], "locked_out")


@dataclass(frozen=True, kw_only=True)
class EventFilter:
    kinds: Collection[str] = ()
    but_kinds: Collection[str] = ()
    actor: str | None = None
    person: str | None = None
    """What they did, and what was done to their account."""
    study: int | None = None
    """Its own events, and the searches and exports that held it."""
    prediction: int | None = None
    since: date | None = None
    until: date | None = None


def _mentions(*conditions: ColumnElement[bool]) -> Select[int]:
    return select(Mention.event_id).where(*conditions)


def _alternatives(by: EventFilter) -> list[list[ColumnElement[bool]]]:
    """Each is asked for apart, in the order of an index. Joined by OR, they read the whole log."""
    choices: list[list[ColumnElement[bool]]] = []
    if by.study:
        jobs = select(Job.id).where(Job.study_id == by.study)
        choices.append(
            [Event.study_id == by.study, Event.id.in_(_mentions(Mention.job_id.in_(jobs)))]
        )
    if by.prediction:
        study = select(Job.study_id).where(Job.id == by.prediction).scalar_subquery()
        named = Event.details["prediction"].as_integer() == by.prediction
        listed = Event.id.in_(_mentions(Mention.job_id == by.prediction))
        choices.append([(Event.study_id == study) & named, listed])
    if by.kinds:
        choices.append([Event.kind == kind for kind in by.kinds])
    if by.person:
        theirs = Event.details["user"].as_string() == by.person
        choices.append([Event.actor == by.person, Event.kind.in_(_DONE_TO_AN_ACCOUNT) & theirs])
    return [list(each) for each in product(*choices)]


def events(
    session: Session, by: EventFilter, *, limit: int | None = None, before: int | None = None
) -> list[Row]:
    """Newest first."""
    common = [Event.actor == by.actor] if by.actor else []
    common += [Event.kind.not_in(by.but_kinds)] if by.but_kinds else []
    common += [Event.id < before] if before else []
    common += [Event.at >= datetime.combine(by.since, time.min)] if by.since else []
    common += [Event.at <= datetime.combine(by.until, time.max)] if by.until else []
    newest = select(Event.id).where(*common).order_by(Event.id.desc()).limit(limit)
    found = {n for each in _alternatives(by) for n in session.scalars(newest.where(*each))}
    chosen = select(Event.__table__).where(Event.id.in_(sorted(found, reverse=True)[:limit]))
    return [dict(row) for row in session.execute(chosen.order_by(Event.id.desc())).mappings()]


def _lists_of(study_id: int, *columns: Any) -> Select[Any]:
    jobs = select(Job.id).where(Job.study_id == study_id)
    return select(*columns).where(Event.id.in_(_mentions(Mention.job_id.in_(jobs))))


def study_events(session: Session, study_id: int) -> list[Row]:
    """Oldest first: its own, and the exports that held it."""
    columns = [column for column in Event.__table__.columns if column.key != "study_id"]
    own = select(*columns).where(Event.study_id == study_id)
    exports = _lists_of(study_id, *columns).where(Event.kind != "searched")
    rows = {row.id: row._asdict() for query in (own, exports) for row in session.execute(query)}
    return [rows[number] for number in sorted(rows)]


def listings(session: Session, study_id: int) -> list[Row]:
    """Who was shown the study in a list, how often, and between which times."""
    times = func.min(Event.at).label("first"), func.max(Event.at).label("last")
    query = _lists_of(study_id, Event.actor, func.count().label("count"), *times)
    query = query.where(Event.kind == "searched").group_by(Event.actor).order_by(Event.actor)
    return [dict(row) for row in session.execute(query).mappings()]


def job_of_each_study(session: Session, study_ids: Collection[int]) -> dict[int, int]:
    """Whose page to open for it: its current result or else its first job."""
    current = select(Prediction.id).where(
        Prediction.study_id == Job.study_id, Prediction.is_current
    )
    chosen = func.coalesce(current.scalar_subquery(), func.min(Job.id))
    query = select(Job.study_id, chosen).where(Job.study_id.in_(study_ids)).group_by(Job.study_id)
    return {study_id: job_id for study_id, job_id in session.execute(query)}  # noqa: C416


def has_viewed(session: Session, actor: str, study_id: int, *, within: timedelta) -> bool:
    recent = select(Event.kind, Event.actor, Event.at).where(Event.study_id == study_id)
    start = now(session) - within
    return any(
        (kind, who) == ("viewed", actor) and at > start for kind, who, at in session.execute(recent)
    )
