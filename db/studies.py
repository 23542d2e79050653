"""Records arriving instances, and forgets them again."""

import secrets
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from sqlalchemy import and_, bindparam, exists, insert, or_, select, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session, aliased

from db import chain
from db.database import Conflict, now
from db.tables import Delivery, Document, Instance, Job, Output, Prediction, Review, Study

MAX_IDENTITY_CHARACTERS = 320

_BY_KEY = select(Study).where(Study.key == bindparam("key")).with_for_update()
_KNOWN = select(Instance).where(
    Instance.study_id == bindparam("study_id"), Instance.sha256 == bindparam("sha256")
)


def lock_study(session: Session, study_id: int) -> Study:
    return session.get_one(Study, study_id, with_for_update=True, populate_existing=True)


def search_form(name: str) -> str:
    return " ".join(name.replace("^", " ").replace(",", " ").casefold().split())


def _storable(text: str) -> str:
    return text.replace("\0", "")[:MAX_IDENTITY_CHARACTERS]


def _locked_or_new(session: Session, identity: Mapping[str, str], request: dict[str, Any]) -> Study:
    key = chain.digest(identity["study_uid"], identity["patient_id"])
    if study := session.scalar(_BY_KEY, {"key": key}):
        return study
    dialect = sqlite if session.get_bind().dialect.name == "sqlite" else postgresql
    new = dialect.insert(Study).values(
        key=key,
        **dict.fromkeys((*chain.IDENTITY, "search_name"), ""),
        salt=secrets.token_hex(16),
        generation=0,
        queued_generation=0,
        last_arrival=now(session),
        request=request,
    )
    session.execute(new.on_conflict_do_nothing())
    return session.scalars(_BY_KEY, {"key": key}).one()


def _is_awaited(session: Session, study: Study) -> bool:
    """An import must not turn a live study, whose result the PACS awaits, into a silent one."""
    unfinished = select(Job.request).where(
        Job.study_id == study.id,
        Job.kind == "analyse",
        Job.status.in_(["queued", "running", "failed"]),
    )
    return {} in session.scalars(unfinished).all()


def record_instance(
    session: Session,
    identity: Mapping[str, str],
    *,
    sha256: str,
    sop_uid: str,
    size: int,
    sender: str,
    request: dict[str, Any],
) -> bool:
    """Whether the content is new. A repeat raises no generation, but does restart the quiet time.

    `request` is empty for a live arrival. The study stays locked, so its files cannot expire.
    """
    study = _locked_or_new(session, identity, request)
    study.last_arrival = now(session)
    known = session.scalar(_KNOWN, {"study_id": study.id, "sha256": sha256})
    if known and known.deleted_at is None:
        if study.request and not request:
            study.generation, study.request = study.generation + 1, {}
        return False
    if not request or study.generation == study.queued_generation:
        study.request = {} if request and _is_awaited(session, study) else request
    study.generation += 1
    details = {name: _storable(identity[name]) for name in chain.IDENTITY}
    renamed = any(value and value != getattr(study, name) for name, value in details.items())
    if renamed:
        for name, value in details.items():
            setattr(study, name, value or getattr(study, name))
        study.search_name = search_form(study.patient_name)
    if known:
        known.deleted_at, known.received_at, known.generation = (
            None,
            study.last_arrival,
            study.generation,
        )
    else:
        session.execute(
            insert(Instance),
            {
                "study_id": study.id,
                "sha256": sha256,
                "sop_uid": sop_uid,
                "size": size,
                "sender": _storable(sender),
                "generation": study.generation,
                "received_at": study.last_arrival,
            },
        )
    if renamed:
        chain.append(
            session,
            "identified",
            _storable(sender),
            study.id,
            identity=chain.identity_digest(study),
        )
    return True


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
    unfinished = exists().where(
        Job.study_id == Study.id, Job.status.in_(["queued", "running", "failed"])
    )
    return (
        select(Instance)
        .join(Study)
        .where(Instance.deleted_at.is_(None), or_(*too_old))
        .where(Study.generation == Study.queued_generation, ~unfinished)
    )


def expire_one_study(
    session: Session, unlink: Callable[[str], None], *, unused: timedelta, used: timedelta | None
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


def patient_studies(session: Session, patient_id: str, issuer: str | None) -> list[Study]:
    query = select(Study).where(Study.patient_id == patient_id, ~Study.erased).order_by(Study.id)
    found = list(session.scalars(query if issuer is None else query.where(Study.issuer == issuer)))
    if not patient_id or not found:
        raise Conflict("No study has that patient id.")
    if len({study.issuer for study in found}) > 1:
        raise Conflict("Several issuers use that patient id. Name the issuer.")
    return found


def erase(session: Session, study_id: int, actor: str, unlink: Callable[[str], None]) -> None:
    """Remove a study's images, objects, identity and free text. Its numbers and events stay."""
    study, moment = lock_study(session, study_id), now(session)
    for name in (*chain.IDENTITY, "search_name", "salt"):
        setattr(study, name, "")
    study.key, study.erased, study.queued_generation = None, True, study.generation
    predictions = select(Prediction.id).where(Prediction.study_id == study_id)
    outputs = select(Output.sha256).where(Output.prediction_id.in_(predictions))
    shared = select(Output.sha256).where(
        Output.sha256.in_(outputs),
        Output.prediction_id.in_(select(Prediction.id).join(Study).where(~Study.erased)),
    )
    files = {*instance_hashes(session, study_id), *session.scalars(outputs)}
    for statement in (
        update(Instance).where(Instance.study_id == study_id).values(sop_uid="", deleted_at=moment),
        update(Document).where(Document.prediction_id.in_(predictions)).values(series=[]),
        update(Review).where(Review.prediction_id.in_(predictions)).values(comment=""),
        update(Job).where(Job.study_id == study_id).values(attention=None),
        update(Job)
        .where(Job.study_id == study_id, Job.status.in_(["queued", "running", "failed"]))
        .values(status="done"),
        update(Delivery)
        .where(Delivery.study_id == study_id, Delivery.state == "pending")
        .values(state="cancelled"),
    ):
        session.execute(statement)
    for sha256 in files - set(session.scalars(shared)):
        unlink(sha256)
    chain.append(session, "erased", actor, study_id, files=len(files))
