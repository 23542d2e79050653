"""Records arriving instances. The study stays locked meanwhile, so its files cannot expire."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import Executable, bindparam, select, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from db import chain
from db.database import clock, now
from db.queue.requests import LIVE, Analyse, analysis_request, stored
from db.queue.studies import search_form
from db.states import UNFINISHED, JobKind
from db.tables import Base, Instance, Job, Study

MAX_IDENTITY_CHARACTERS = 320
_KNOWN_BY = ("key", *chain.IDENTITY)
_INSERTS: dict[str, Any] = {"sqlite": sqlite.insert, "postgresql": postgresql.insert}


@dataclass(frozen=True, kw_only=True, eq=False)
class Arrival:
    identity: Mapping[str, str]
    sha256: str
    sop_uid: str
    size: int
    sender: str

    @property
    def columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("sha256", "sop_uid", "size", "sender")}

    @property
    def study_key(self) -> str:
        return chain.digest(self.identity["study_uid"], self.identity["patient_id"])

    @property
    def details(self) -> dict[str, str]:
        limit = MAX_IDENTITY_CHARACTERS
        return {name: self.identity[name].replace("\0", "")[:limit] for name in chain.IDENTITY}


def record_instance(session: Session, arrival: Arrival, request: Analyse) -> None:
    """A repeat raises no generation, but restarts the quiet time."""
    _add(session, _locked_or_new(session, arrival.study_key, request), arrival, request)


@cache
def _usual_statements(dialect: str) -> tuple[Executable, ...]:
    studies, instances = (Base.metadata.tables[t.__tablename__] for t in (Study, Instance))
    known = studies.alias()
    same = [known.c[name] == bindparam(f"same_{name}") for name in _KNOWN_BY]
    free = select(known.c.id).where(*same).with_for_update(skip_locked=True).scalar_subquery()
    touch = update(studies).where(studies.c.id == free).values(last_arrival=clock(dialect))
    return (
        touch.returning(studies.c.id, studies.c.generation, studies.c.last_arrival),
        _INSERTS[dialect](instances).on_conflict_do_nothing().returning(instances.c.id),
        update(studies).where(studies.c.id == bindparam("study_id")),
    )


def record_usual(session: Session, arrivals: Iterable[Arrival]) -> set[Arrival]:
    """Record the live arrivals that are new content for a known study, as nearly all are.

    Returns those; the rest need `record_instance`. It waits for no study's lock, so that one
    busy study holds up no other.
    """
    connection, recorded = session.connection(), set()
    touch, add, advance = _usual_statements(connection.dialect.name)
    groups: defaultdict[tuple[str, ...], list[Arrival]] = defaultdict(list)
    for arrival in arrivals:
        groups[arrival.study_key, *arrival.details.values()].append(arrival)
    for known, group in groups.items():
        same = {f"same_{name}": value for name, value in zip(_KNOWN_BY, known, strict=True)}
        if (study := connection.execute(touch, same).one_or_none()) is None:
            continue
        generation = study.generation
        place = {"study_id": study.id, "received_at": study.last_arrival}
        for arrival in group:
            if connection.scalar(add, {**arrival.columns, **place, "generation": generation + 1}):
                recorded.add(arrival)
                generation += 1
        if generation > study.generation:
            changes = {"study_id": study.id, "generation": generation, "request": stored(LIVE)}
            connection.execute(advance, changes)
    return recorded


def _locked_or_new(session: Session, key: str, request: Analyse) -> Study:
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
        request=stored(request),
    )
    session.execute(new.on_conflict_do_nothing())
    return session.scalars(locked).one()


def _is_awaited(session: Session, study: Study) -> bool:
    """An import must not turn a live study, whose result the PACS awaits, into a silent one."""
    unfinished = select(Job.request).where(
        Job.study_id == study.id,
        Job.kind == JobKind.ANALYSE,
        Job.status.in_(UNFINISHED),
    )
    return stored(LIVE) in session.scalars(unfinished).all()


def _asks_more(new: Analyse, old: Analyse) -> bool:
    """As when a study that was imported is now to be delivered."""
    more = new.deliver > old.deliver or new.replace_reviewed > old.replace_reviewed
    return old != LIVE and (new == LIVE or more)


def _add(session: Session, study: Study, arrival: Arrival, request: Analyse) -> None:
    details = arrival.details
    study.last_arrival = now(session)
    same = Instance.study_id == study.id, Instance.sha256 == arrival.sha256
    instance = session.scalar(select(Instance).where(*same))
    if instance and instance.deleted_at is None:
        if _asks_more(request, analysis_request(study.request)):
            study.generation, study.request = study.generation + 1, stored(request)
        return
    if request == LIVE or study.generation == study.queued_generation:
        study.request = stored(LIVE if request == LIVE or _is_awaited(session, study) else request)
    study.generation += 1
    instance = instance or Instance(study_id=study.id, **arrival.columns)
    instance.generation, instance.received_at = study.generation, study.last_arrival
    instance.deleted_at = None
    session.add(instance)
    if any(value and value != getattr(study, name) for name, value in details.items()):
        for name, value in details.items():
            setattr(study, name, value or getattr(study, name))
        study.search_name = search_form(study.patient_name)
        digest = chain.identity_digest(study)
        chain.append(session, "identified", arrival.sender, study.id, identity=digest)
