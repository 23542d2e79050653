"""Records arriving instances. The study stays locked meanwhile, so its files cannot expire."""

import secrets
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

from sqlalchemy import Executable, bindparam, select, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from db import chain
from db.database import clock, now
from db.studies import search_form
from db.tables import Instance, Job, Study

MAX_IDENTITY_CHARACTERS = 320
_INSERTS: dict[str, Any] = {"sqlite": sqlite.insert, "postgresql": postgresql.insert}


@dataclass(frozen=True, kw_only=True)
class Arrival:
    sha256: str
    sop_uid: str
    size: int
    sender: str


def record_instance(
    session: Session, identity: Mapping[str, str], arrival: Arrival, request: dict[str, Any]
) -> None:
    """A repeat raises no generation, but restarts the quiet time. `request` is empty if live."""
    key = chain.digest(identity["study_uid"], identity["patient_id"])
    details = {n: identity[n].replace("\0", "")[:MAX_IDENTITY_CHARACTERS] for n in chain.IDENTITY}
    if request or not _add_to_live_study(session, key, details, arrival):
        _add(session, _locked_or_new(session, key, request), details, arrival, request)


@cache
def _usual_statements(dialect: str) -> tuple[Executable, ...]:
    same = [getattr(Study, name) == bindparam(f"same_{name}") for name in ("key", *chain.IDENTITY)]
    touch = update(Study).where(*same).values(last_arrival=clock(dialect))
    return (
        touch.returning(Study.id, Study.generation, Study.last_arrival),
        _INSERTS[dialect](Instance).on_conflict_do_nothing().returning(Instance.id),
        update(Study).where(Study.id == bindparam("study_id")),
    )


def _add_to_live_study(
    session: Session, key: str, details: dict[str, str], arrival: Arrival
) -> bool:
    """Nearly every arrival is new content for a known study, and needs no ORM objects."""
    connection = session.connection()
    touch, add, advance = _usual_statements(connection.dialect.name)
    same = {f"same_{name}": value for name, value in {"key": key, **details}.items()}
    if (study := connection.execute(touch, same).one_or_none()) is None:
        return False
    place = {"study_id": study.id, "generation": study.generation + 1}
    row = {**asdict(arrival), **place, "received_at": study.last_arrival}
    if connection.scalar(add, row) is None:
        return False
    connection.execute(advance, {**place, "request": {}})
    return True


def _locked_or_new(session: Session, key: str, request: dict[str, Any]) -> Study:
    locked = select(Study).where(Study.key == key).with_for_update()
    if study := session.scalar(locked):
        return study
    new = _INSERTS[session.get_bind().dialect.name](Study).values(
        key=key,
        **dict.fromkeys((*chain.IDENTITY, "search_name"), ""),
        salt=secrets.token_hex(16),
        generation=0,
        queued_generation=0,
        last_arrival=now(session),
        request=request,
    )
    session.execute(new.on_conflict_do_nothing())
    return session.scalars(locked).one()


def _is_awaited(session: Session, study: Study) -> bool:
    """An import must not turn a live study, whose result the PACS awaits, into a silent one."""
    unfinished = select(Job.request).where(
        Job.study_id == study.id,
        Job.kind == "analyse",
        Job.status.in_(["queued", "running", "failed"]),
    )
    return {} in session.scalars(unfinished).all()


def _add(
    session: Session,
    study: Study,
    details: dict[str, str],
    arrival: Arrival,
    request: dict[str, Any],
) -> None:
    study.last_arrival = now(session)
    same = Instance.study_id == study.id, Instance.sha256 == arrival.sha256
    instance = session.scalar(select(Instance).where(*same))
    if instance and instance.deleted_at is None:
        if study.request and not request:  # the PACS now asks for a study that was imported
            study.generation, study.request = study.generation + 1, {}
        return
    if not request or study.generation == study.queued_generation:
        study.request = {} if request and _is_awaited(session, study) else request
    study.generation += 1
    instance = instance or Instance(study_id=study.id, **asdict(arrival))
    instance.generation, instance.received_at = study.generation, study.last_arrival
    instance.deleted_at = None
    session.add(instance)
    if any(value and value != getattr(study, name) for name, value in details.items()):
        for name, value in details.items():
            setattr(study, name, value or getattr(study, name))
        study.search_name = search_form(study.patient_name)
        digest = chain.identity_digest(study)
        chain.append(session, "identified", arrival.sender, study.id, identity=digest)
