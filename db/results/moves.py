"""Follows images from one patient to another. They belong to whoever they arrived under last."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from statistics import median_low

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from db import chain
from db.queue.studies import conflicts, contradict, identity_of, lock_study
from db.results import verdicts
from db.results.history import Input, read_history
from db.results.standing import Moved, judge
from db.states import Attention, JobStatus
from db.tables import Document, Instance, Job, Prediction, Study


@dataclass(frozen=True, order=True)
class Claim:
    """Images arrived under this study at this time."""

    at: datetime
    study_id: int


@dataclass(frozen=True, kw_only=True)
class _Images:
    claim: Claim
    uids: frozenset[str]
    slices: frozenset[str]
    whole: bool
    """They make a stack. A few stray ones take no result from its patient."""

    def same_as(self, other: _Images) -> bool:
        """Anonymisers reuse UIDs, so the pixels decide wherever both were decoded."""
        if self.slices and other.slices:
            return bool(self.slices & other.slices)
        return bool(self.uids & other.uids)

    def takes_from(self, other: _Images) -> bool:
        return self.claim > other.claim and self.whole >= other.whole


def lock_with_relatives(session: Session, study_id: int) -> list[int]:
    """Other patients' studies that share a UID with this one. All are locked, in order of id."""
    study = session.get_one(Study, study_id)
    related = or_(Study.study_uid == study.study_uid, Study.id.in_(conflicts(session, study_id)))
    relatives = [
        other.id
        for other in session.scalars(select(Study).where(related, ~Study.erased))
        if other.patient_id != study.patient_id
        or contradict(identity_of(other), identity_of(study), "issuer")
    ]
    for number in sorted([study_id, *relatives]):
        lock_study(session, number)
    return relatives


def _images(
    session: Session, study_id: int, inputs: Collection[str], slices: Sequence[str], *, whole: bool
) -> _Images | None:
    """They arrived when most of them last did, so that one straggler moves nothing."""
    query = select(Instance.sha256, Instance.sop_uid, Instance.received_at)
    rows = session.execute(query.where(Instance.study_id == study_id)).all()
    hashes = set(inputs)
    own = [(uid or sha256, at) for sha256, uid, at in rows if sha256 in hashes]
    latest = dict(own)
    for _, uid, at in rows:
        if uid in latest:
            latest[uid] = max(latest[uid], at)
    if not latest:
        return None
    claim = Claim(median_low(latest.values()), study_id)
    return _Images(claim=claim, uids=frozenset(latest), slices=frozenset(slices), whole=whole)


def _slices_ever(session: Session, study_id: int) -> list[str]:
    query = select(Document.slices).join(Prediction).where(Prediction.study_id == study_id)
    return [digest for slices in session.scalars(query) for digest in slices or ()]


def _open_with(
    session: Session, study_ids: list[int], images: _Images
) -> list[tuple[Prediction, _Images]]:
    """These studies' current and proposed predictions of the same images.

    A refusal stands for the results before it, which the PACS may hold.
    """
    query = select(Prediction, Document.inputs, Document.slices).join(Document)
    query = query.join(Job, Job.id == Prediction.id).where(
        Prediction.study_id.in_(study_ids), Job.status != JobStatus.SUPERSEDED
    )
    found = []
    for row, inputs, decoded in session.execute(query.order_by(Prediction.id)).all():
        slices = decoded or (_slices_ever(session, row.study_id) if row.refusal_code else ())
        whole = bool(slices) or not row.refusal_code
        theirs = _images(session, row.study_id, inputs, slices, whole=whole)
        if theirs and images.same_as(theirs):
            found.append((row, theirs))
    return found


def follow(
    session: Session, study_id: int, relatives: list[int], read: Input, inputs: Collection[str]
) -> Claim | None:
    """Mark the predictions that these images have left. Returns where they are, if not here."""
    images = _images(session, study_id, inputs, read.slices, whole=bool(read.slices))
    if images is None:
        return None
    own, others = (_open_with(session, ids, images) for ids in ([study_id], relatives))
    later = [theirs.claim for _, theirs in others if theirs.takes_from(images)]
    later += [
        claim
        for row, theirs in own
        if (claim := _moved(row)) and not images.takes_from(replace(theirs, claim=claim))
    ]
    elsewhere = max(later, default=None)
    for row, _ in own:
        if elsewhere and not row.moved_to:
            move(session, row, elsewhere)
        elif not elsewhere and row.moved_to:
            _move_back(session, row)
    for row, theirs in others:
        if images.takes_from(theirs) and (_moved(row) or theirs.claim) < images.claim:
            move(session, row, elsewhere or images.claim)
    return elsewhere


def _moved(prediction: Prediction) -> Claim | None:
    at, to = prediction.moved_at, prediction.moved_to
    return Claim(at, to) if at and to else None


def move(session: Session, prediction: Prediction, to: Claim) -> None:
    """If the PACS may have it under the old patient, a reviewer is asked to withdraw it."""
    before = prediction.moved_to
    prediction.moved_at, prediction.moved_to = to.at, to.study_id
    if before == to.study_id:
        return
    history = read_history(session, prediction.study_id)
    verdict = judge(history, Moved(revision=history.revision(prediction.id)))
    verdicts.post(session, prediction, verdict, {})
    if not before:
        misfiled = prediction.is_current and history.exposed
        job = session.get_one(Job, prediction.id)
        job.attention = Attention.MISFILED if misfiled else Attention.SETTLED
    _log(session, prediction)


def _move_back(session: Session, prediction: Prediction) -> None:
    prediction.moved_at, prediction.moved_to = None, None
    attention = Attention.REFUSED if prediction.refusal_code else Attention.UNREVIEWED
    session.get_one(Job, prediction.id).attention = attention
    _log(session, prediction)


def _log(session: Session, prediction: Prediction) -> None:
    details = {"prediction": prediction.id, "to": prediction.moved_to}
    chain.append(session, "moved", chain.SYSTEM, prediction.study_id, **details)
