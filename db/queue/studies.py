"""A study's instances: their order, their conflicts, their expiry and their erasure."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from sqlalchemy import and_, exists, or_, select, update
from sqlalchemy.orm import Session, aliased

from db import chain
from db.database import Conflict, now
from db.states import UNFINISHED, DeliveryState, JobStatus
from db.tables import Delivery, Document, Instance, Job, Output, Prediction, Review, Study


def lock_study(session: Session, study_id: int) -> Study:
    return session.get_one(Study, study_id, with_for_update=True, populate_existing=True)


def search_form(name: str) -> str:
    return " ".join(name.replace("^", " ").replace(",", " ").casefold().split())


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
    announced = session.scalars(select(Job.files).where(Job.study_id == study_id))
    outputs = {sha256 for hashes in announced for sha256 in hashes}
    outputs.update(
        session.scalars(select(Output.sha256).where(Output.prediction_id.in_(predictions)))
    )
    shared = select(Output.sha256).where(
        Output.sha256.in_(outputs),
        Output.prediction_id.in_(select(Prediction.id).join(Study).where(~Study.erased)),
    )
    files = {*instance_hashes(session, study_id), *outputs}
    for statement in (
        update(Instance).where(Instance.study_id == study_id).values(sop_uid="", deleted_at=moment),
        update(Document).where(Document.prediction_id.in_(predictions)).values(series=[]),
        update(Review).where(Review.prediction_id.in_(predictions)).values(comment=""),
        update(Job).where(Job.study_id == study_id).values(attention=None),
        update(Job)
        .where(Job.study_id == study_id, Job.status.in_(UNFINISHED))
        .values(status=JobStatus.DONE),
        update(Delivery)
        .where(Delivery.study_id == study_id, Delivery.state == DeliveryState.PENDING)
        .values(state=DeliveryState.CANCELLED),
    ):
        session.execute(statement)
    for sha256 in files - set(session.scalars(shared)):
        unlink(sha256)
    chain.append(session, "erased", actor, study_id, files=len(files))
