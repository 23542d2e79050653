"""Which studies are a patient's, and their erasure."""

from collections.abc import Callable, Iterable, Mapping
from itertools import combinations

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from db import chain
from db.database import Conflict, now
from db.queue import orders, outbox, pulls
from db.queue.studies import contradict, lock_study
from db.results.history import read_history
from db.states import UNFINISHED, UNSENT, JobStatus
from db.tables import Document, Instance, Job, Output, Prediction, Rejection, Review, Study


def with_patient_id(session: Session, patient_id: str, issuer: str | None) -> list[Study]:
    """A study that names no issuer may be any issuer's."""
    query = select(Study).where(Study.patient_id == patient_id, ~Study.erased).order_by(Study.id)
    if issuer is not None:
        query = query.where(Study.issuer.in_([issuer, ""]))
    return list(session.scalars(query)) if patient_id else []


def misfiled_copies(session: Session, study_id: int) -> list[Study]:
    """The studies of other patients that held this study's images first."""
    found, latest = {study_id}, {study_id}
    while latest:
        left = select(Prediction.study_id).where(
            Prediction.is_current, Prediction.moved_to.in_(latest)
        )
        latest = set(session.scalars(left)) - found
        found |= latest
    query = select(Study).where(Study.id.in_(found - {study_id}), ~Study.erased)
    return list(session.scalars(query.order_by(Study.id)))


def are_one_person(identities: Iterable[Mapping[str, str]]) -> bool:
    """Under one id. People change their names, so an equal birth date outweighs those."""
    return not any(
        contradict(one, other, "issuer", "birth_date")
        or (
            contradict(one, other, "patient_name")
            and "" in (one["birth_date"], other["birth_date"])
        )
        for one, other in combinations(identities, 2)
    )


def check_none_is_unsent(session: Session, study_id: int) -> None:
    """Erasure would take away the only means of withdrawing a wrong result from the PACS."""
    history, entries = read_history(session, study_id), outbox.entries(session, study_id)
    otherwise = "or use `cinebeat erase --even-if-unsent`."
    if history.reporting or any(e.signed and e.state in UNSENT for e in entries):
        raise Conflict(
            "A reviewer's decision has not reached the PACS yet, and erasure would cancel it. "
            f"Wait for it, see why with `cinebeat outbox`, {otherwise}"
        )
    if history.current and history.current.moved and history.exposed:
        raise Conflict(
            f"The PACS may hold result {history.current.id} under the wrong patient. "
            f"Have a reviewer withdraw it first, {otherwise}"
        )


def _files(session: Session, study_id: int) -> set[str]:
    """Expired images too, which a restore brings back. Not those that another study shares."""
    own = Prediction.study_id == study_id
    announced = session.scalars(select(Job.files).where(Job.study_id == study_id))
    outputs = {sha256 for hashes in announced for sha256 in hashes}
    outputs.update(session.scalars(select(Output.sha256).join(Prediction).where(own)))
    shared = select(Output.sha256).join(Prediction).join(Study).where(~own, ~Study.erased)
    outputs -= set(session.scalars(shared.where(Output.sha256.in_(outputs))))
    return outputs | set(
        session.scalars(select(Instance.sha256).where(Instance.study_id == study_id))
    )


def erase(session: Session, study_id: int, actor: str, unlink: Callable[[str], bool]) -> int:
    """Remove a study's images, objects, identity and free text. Its numbers and events stay.

    Returns how many files there were to delete.
    """
    study, moment = lock_study(session, study_id), now(session)
    if study.erased:
        return 0
    pulls.erase(session, study)
    orders.cancel_those_naming(session, study)
    for name in (*chain.IDENTITY, "search_name", "salt"):
        setattr(study, name, "")
    study.key, study.identities = None, None
    study.erased, study.queued_generation = True, study.generation
    predictions = select(Prediction.id).where(Prediction.study_id == study_id)
    for statement in (
        delete(Rejection).where(Rejection.study_id == study_id),
        update(Instance).where(Instance.study_id == study_id).values(sop_uid="", deleted_at=moment),
        update(Document)
        .where(Document.prediction_id.in_(predictions))
        .values(series=[], identity=None, slices=None),
        update(Review)
        .where(Review.prediction_id.in_(predictions))
        .values(comment="", impression=None, wall_motion=None),
        update(Job).where(Job.study_id == study_id).values(attention=None),
        update(Job)
        .where(Job.study_id == study_id, Job.status.in_(UNFINISHED))
        .values(status=JobStatus.DONE),
    ):
        session.execute(statement)
    outbox.cancel(session, study_id)
    deleted = sum(map(unlink, _files(session, study_id)))
    chain.append(session, "erased", actor, study_id, files=deleted)
    return deleted
