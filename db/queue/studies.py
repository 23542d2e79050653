"""A study's identity, and its instances: their order, their conflicts and their expiry."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import and_, exists, or_, select, update
from sqlalchemy.orm import Session, aliased

from db import chain
from db.database import now
from db.states import UNFINISHED
from db.tables import Instance, Job, Study

MAX_IDENTITY_CHARACTERS = 320


def lock_study(session: Session, study_id: int) -> Study:
    return session.get_one(Study, study_id, with_for_update=True, populate_existing=True)


def search_form(name: str) -> str:
    return " ".join(name.replace("^", " ").replace(",", " ").casefold().split())


def storable(identity: Mapping[str, str]) -> dict[str, str]:
    limit = MAX_IDENTITY_CHARACTERS
    return {name: identity[name].replace("\0", "")[:limit] for name in chain.IDENTITY}


def identity_of(study: Study) -> dict[str, str]:
    return {name: getattr(study, name) for name in chain.IDENTITY}


def contradict(one: Mapping[str, str], other: Mapping[str, str], *names: str) -> bool:
    """A field that either leaves empty contradicts nothing."""
    return any(one[name] and other[name] and one[name] != other[name] for name in names)


def identify(session: Session, study: Study, identity: Mapping[str, str], actor: str) -> None:
    """An issuer, once known, stays: it tells this study from another issuer's."""
    old = identity_of(study)
    new = {**identity, "issuer": study.issuer or identity["issuer"]}
    if new != old:
        for name, value in new.items():
            setattr(study, name, value)
        study.search_name = search_form(study.patient_name)
        chain.append(session, "identified", actor, study.id, identity=chain.identity_digest(study))


def mark_used(session: Session, study_id: int, hashes: Sequence[str]) -> None:
    for start in range(0, len(hashes), 5000):
        batch = Instance.sha256.in_(hashes[start : start + 5000])
        session.execute(
            update(Instance).where(Instance.study_id == study_id, batch).values(used=True)
        )


def instance_hashes(session: Session, study_id: int) -> list[str]:
    """In order of arrival."""
    query = select(Instance.sha256).where(
        Instance.study_id == study_id, Instance.deleted_at.is_(None)
    )
    return list(session.scalars(query.order_by(Instance.generation)))


def conflicts(session: Session, study_id: int) -> dict[int, int]:
    """For each study, this one included, how many of this one's UIDs it holds other content for."""
    other = aliased(Instance)
    pairs = session.execute(
        select(other.study_id, Instance.sop_uid)
        .join(other, and_(other.sop_uid == Instance.sop_uid, other.id != Instance.id))
        .where(Instance.study_id == study_id, Instance.sop_uid != "")
        .distinct()
    )
    counts: dict[int, int] = {}
    for holder, _ in pairs:
        counts[holder] = counts.get(holder, 0) + 1
    return counts


def _expired(session: Session, unused: timedelta, used: timedelta | None) -> Any:
    moment = now(session)
    too_old = [and_(Instance.received_at < moment - unused, ~Instance.used)]
    if used is not None:
        too_old.append(Instance.received_at < moment - used)
    unfinished = exists().where(Job.study_id == Study.id, Job.status.in_(UNFINISHED))
    return (
        select(Instance)
        .join(Study)
        .where(Instance.deleted_at.is_(None), or_(*too_old))
        .where(Study.generation == Study.queued_generation, ~unfinished)
    )


def expire_one_study(
    session: Session, unlink: Callable[[str], object], *, unused: timedelta, used: timedelta | None
) -> int:
    """Delete the old images of a study that waits for nothing. Returns how many."""
    query = _expired(session, unused, used)
    if (first := session.scalar(query.limit(1))) is None:
        return 0
    lock_study(session, first.study_id)
    instances = session.scalars(query.where(Study.id == first.study_id)).all()
    moment = now(session)
    for instance in instances:
        instance.deleted_at = moment
        unlink(instance.sha256)
    hashes = [instance.sha256 for instance in instances if instance.used]
    chain.append(
        session, "expired", chain.SYSTEM, first.study_id, count=len(instances), used=hashes
    )
    return len(instances)
