"""A study's identity, and its instances: their order, their conflicts and their expiry."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, and_, exists, or_, select, update
from sqlalchemy.orm import Session, aliased

from db import chain
from db.database import now
from db.states import UNFINISHED
from db.tables import Instance, Job, Study

MAX_IDENTITY_CHARACTERS = 320
_APOSTROPHES = dict.fromkeys(map(ord, "'`\u00b4\u02b9\u02bb\u02bc\u2018\u2019\u2032\uff07"))
_SEPARATOR = re.compile(r"[\s^=,.\-\u00b7\u2010-\u2015\u30fb]+")
_PLAIN_LETTERS = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "\u0131": "i"}
)
"""Those whose stroke or ligature Unicode does not decompose."""


def lock_study(session: Session, study_id: int) -> Study:
    return session.get_one(Study, study_id, with_for_update=True, populate_existing=True)


def _search_words(name: str) -> list[str]:
    # Apostrophes go first, because an acute accent typed as one decomposes to a space.
    letters = unicodedata.normalize("NFKD", name.translate(_APOSTROPHES)).casefold()
    bare = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return _SEPARATOR.split(unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS))


def search_form(name: str) -> str:
    """With nothing between its words, because an ideographic name is typed so."""
    return "".join(_search_words(name))


def of_patient(typed: str) -> ColumnElement[bool]:
    """Studies with this id, or with each of these words somewhere in the name."""
    parts = [Study.search_name.contains(w, autoescape=True) for w in _search_words(typed) if w]
    by_id = Study.patient_id == typed
    return or_(by_id, and_(*parts)) if parts else by_id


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
