"""Records arriving instances. The study stays locked meanwhile, so its files cannot expire."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import Executable, Select, bindparam, exists, select, update
from sqlalchemy.orm import Session

from db import chain
from db.database import clock, now
from db.queue import pulls, rejections
from db.queue.pulls import INSERTS, Origin
from db.queue.requests import LIVE, Analyse, Batch, analysis_request, stored
from db.queue.studies import identify, identity_of, lock_study, storable
from db.states import UNFINISHED, JobKind, JobStatus
from db.tables import Base, Delivery, Instance, Job, Prediction, Study

MAX_IDENTITIES = 20


@dataclass(frozen=True, kw_only=True, eq=False)
class Arrival:
    identity: Mapping[str, str]
    sha256: str
    sop_uid: str
    size: int
    sender: str
    origin: Origin = Origin.UNASKED
    rejection_code: str = ""
    rejected_uids: frozenset[str] = frozenset()
    """What it takes out of use, if it is a rejection note."""

    @property
    def columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("sha256", "sop_uid", "size", "sender")}

    @property
    def details(self) -> dict[str, str]:
        return storable(self.identity)

    @property
    def keys(self) -> tuple[str, str]:
        """Its study's key: the second if another issuer had this UID and patient id first."""
        study = self.identity["study_uid"], self.identity["patient_id"]
        return chain.digest(*study), chain.digest(*study, self.details["issuer"])


def record_instance(session: Session, arrival: Arrival, request: Analyse) -> bool:
    """A repeat raises no generation unless it calls for new work, but restarts the quiet time.

    False if a C-MOVE brought what no pull asked for, which is not recorded.
    """
    usual, by_issuer = arrival.keys
    if request == LIVE and arrival.origin is not Origin.FETCHED:
        whose = arrival.details["study_uid"], arrival.details["patient_id"]
        terms = pulls.request_at_listener(session, *whose, arrival.sender, arrival.origin)
        if terms is None:
            return False
        request = terms
    study, issuer = session.scalar(_locked(by_issuer)), arrival.details["issuer"]
    study = study or _locked_or_new(session, usual, request)
    if issuer and study.issuer not in ("", issuer):
        study = _locked_or_new(session, by_issuer, request)
    if not arrival.rejected_uids:
        _add(session, study, arrival, request)
        return True
    _add(session, study, arrival, _terms_of_a_note(session, study, request))
    code, uids = arrival.rejection_code, arrival.rejected_uids
    rejections.record(session, study.id, arrival.sha256, code, uids, arrival.sender)
    return True


def _terms_of_a_note(session: Session, study: Study, request: Analyse) -> Analyse:
    """A note is no request for a result, so an imported study stays undelivered."""
    earlier = analysis_request(study.request)
    has_gone = session.scalar(select(exists().where(Delivery.study_id == study.id)))
    if request != LIVE or earlier == LIVE or has_gone:
        return request
    return Batch(deliver=earlier.deliver)


def ask(session: Session, study_id: int, request: Analyse) -> bool:
    """As if its images had all come again. False if they are awaited live, or may be."""
    study = lock_study(session, study_id)
    if _asks_more(request, analysis_request(study.request)):
        study.generation, study.request = study.generation + 1, stored(request)
    return analysis_request(study.request) != LIVE


@cache
def _usual_statements(dialect: str) -> tuple[Executable, ...]:
    studies, instances = (Base.metadata.tables[t.__tablename__] for t in (Study, Instance))
    known = studies.alias()
    same = [known.c[name] == bindparam(f"same_{name}") for name in chain.IDENTITY]
    same.append(known.c.key.in_([bindparam("same_key"), bindparam("same_key_by_issuer")]))
    same.append(~pulls.is_held(known.c.study_uid))
    free = select(known.c.id).where(*same).with_for_update(skip_locked=True).scalar_subquery()
    touch = update(studies).where(studies.c.id == free).values(last_arrival=clock(dialect))
    return (
        touch.returning(studies.c.id, studies.c.generation, studies.c.last_arrival),
        INSERTS[dialect](instances).on_conflict_do_nothing().returning(instances.c.id),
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
        groups[*arrival.keys, *arrival.details.values()].append(arrival)
    names = "key", "key_by_issuer", *chain.IDENTITY
    for known, group in groups.items():
        same = {f"same_{name}": value for name, value in zip(names, known, strict=True)}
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


def _locked(key: str) -> Select[Study]:
    return select(Study).where(Study.key == key).with_for_update()


def _locked_or_new(session: Session, key: str, request: Analyse) -> Study:
    if study := session.scalar(_locked(key)):
        return study
    new = INSERTS[session.get_bind().dialect.name](Study).values(
        key=key,
        **dict.fromkeys((*chain.IDENTITY, "search_name"), ""),
        salt=secrets.token_hex(16),
        generation=0,
        queued_generation=0,
        last_arrival=now(session),
        request=stored(request),
    )
    session.execute(new.on_conflict_do_nothing())
    return session.scalars(_locked(key)).one()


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


def _awaits_resending(session: Session, study: Study) -> bool:
    """Whether the same images again are news: they have moved back, or could not be read."""
    failed = Job.kind == JobKind.ANALYSE, Job.status == JobStatus.FAILED
    stuck = Prediction.moved_to.is_not(None) | (Prediction.refusal_code == "unreadable_image")
    either = exists().where(Job.study_id == study.id, *failed) | exists().where(
        Prediction.study_id == study.id, Prediction.is_current, stuck
    )
    return study.generation == study.queued_generation and bool(session.scalar(select(either)))


def _is_displaced(session: Session, instance: Instance) -> bool:
    """Whether another copy has come since, as after a rename. The copy that came last counts."""
    later = exists().where(
        Instance.study_id == instance.study_id,
        Instance.sop_uid == instance.sop_uid,
        Instance.generation > instance.generation,
        Instance.deleted_at.is_(None),
    )
    return bool(instance.sop_uid and session.scalar(select(later)))


def _add(session: Session, study: Study, arrival: Arrival, request: Analyse) -> None:
    study.last_arrival = now(session)
    same = Instance.study_id == study.id, Instance.sha256 == arrival.sha256
    instance = session.scalar(select(Instance).where(*same))
    kept = instance and instance.deleted_at is None
    if instance and kept and not (request == LIVE and _is_displaced(session, instance)):
        if request == LIVE:
            instance.received_at = study.last_arrival
        if _asks_more(request, analysis_request(study.request)) or (
            request == LIVE and _awaits_resending(session, study)
        ):
            study.generation, study.request = study.generation + 1, stored(request)
        return
    if request == LIVE or study.generation == study.queued_generation:
        study.request = stored(LIVE if request == LIVE or _is_awaited(session, study) else request)
    study.generation += 1
    instance = instance or Instance(study_id=study.id, **arrival.columns)
    instance.generation, instance.received_at = study.generation, study.last_arrival
    instance.deleted_at = None
    session.add(instance)
    _note_identity(session, study, arrival)


def _note_identity(session: Session, study: Study, arrival: Arrival) -> None:
    """Any object may name a patient, so a later one renames nobody. It is only recorded."""
    details, seen = arrival.details, study.identities or []
    if details not in seen:
        study.identities = [*seen, details][-MAX_IDENTITIES:]
    if not study.study_uid:
        identify(session, study, details, arrival.sender)
    elif details["issuer"] and not study.issuer:
        issued = identity_of(study) | {"issuer": details["issuer"]}
        identify(session, study, issued, arrival.sender)
