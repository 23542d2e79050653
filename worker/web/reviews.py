"""Corrections and decisions, as the page and scripts alike send them."""

from typing import Literal

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field, StrictBool, field_validator, model_validator
from sqlalchemy import func, select

from db.results import reviews
from db.results.history import read_history
from db.tables import Document, Prediction, Review, Study
from pipeline.measurements import AHA_SEGMENTS, WALL_MOTION
from pipeline.types import Subject
from worker.jobs.changes import Changes, Index, Strict
from worker.jobs.lineage import lineage_of
from worker.report import overlays
from worker.report.result import from_json
from worker.site import Site
from worker.web.access import CurrentSite, Id, Reviewer
from worker.web.files import stored_file

router = APIRouter(prefix="/api/predictions/{job_id}")


class Seen(Strict):
    seen_review: Index | None = Field(
        None, description="The study's latest decision that you saw. A later one gets 409."
    )


class Correction(Changes, Seen):
    pass


class Decision(Seen):
    accepted: StrictBool
    label: Literal["NOR", "RVA", "HCM", "DCM", "MINF", "suggested"] | None = Field(
        None, description="By default, the pattern that was signed before, or else the suggested."
    )
    comment: str = Field("", max_length=4000, description="A rejection needs one.")
    confirm_missing_values: StrictBool = Field(
        False, description="Sign a result that has no values, or lacks some that the PACS has."
    )

    impression: str | None = Field(
        None, max_length=4000, description="The report's, in place of the one made by rule."
    )
    wall_motion: list[str | None] | None = Field(
        None,
        min_length=len(AHA_SEGMENTS),
        max_length=len(AHA_SEGMENTS),
        description=f"For each AHA segment, null or one of: {', '.join(WALL_MOTION)}.",
    )

    @field_validator("comment", "impression")
    @classmethod
    def _printable(cls, text: str | None) -> str | None:
        """DICOM text allows no control character but line breaks."""
        return text and "".join(c if c.isprintable() or c in "\r\n" else " " for c in text).strip()

    @field_validator("wall_motion")
    @classmethod
    def _scores(cls, scores: list[str | None] | None) -> list[str | None] | None:
        if not set(scores or ()) <= {None, *WALL_MOTION}:
            raise ValueError(f"A segment is null, or one of: {', '.join(WALL_MOTION)}.")
        return scores

    @model_validator(mode="after")
    def _gives_a_reason(self) -> Decision:
        if not (self.accepted or self.comment):
            raise ValueError("Say in the comment why the result is rejected.")
        return self


class Queued(BaseModel):
    id: int = Field(description="Of the job, and of the revision that it makes.")


class Recorded(BaseModel):
    id: int = Field(description="Of the prediction.")
    review: int = Field(description="Of this decision: the next seen_review.")


def _document(site: Site, prediction_id: int) -> Document:
    with site.database.read() as session:
        document = session.get(Document, prediction_id)
    if document is None:
        raise HTTPException(404, f"There is no prediction {prediction_id}.")
    return document


def _check_seen(site: Site, body: Seen) -> None:
    """A number past every decision would pass for having seen those that are yet to be made."""
    with site.database.read() as session:
        latest = session.scalar(select(func.max(Review.id))) or 0
    if body.seen_review and body.seen_review > latest:
        raise HTTPException(422, f"seen_review: there is no decision {body.seen_review}.")


def _check_restorable(site: Site, shown: Document, earlier_id: int) -> None:
    with site.database.read() as session:
        history = read_history(session, session.get_one(Prediction, shown.prediction_id).study_id)
    earlier = next((each for each in history.revisions if each.id == earlier_id), None)
    if earlier is None or earlier.refusal_code or earlier_id == shown.prediction_id:
        raise HTTPException(422, "restore: name another revision of this study that has contours.")
    identities = earlier.identity, history.revision(shown.prediction_id).identity
    if earlier.moved or (all(identities) and identities[0] != identities[1]):
        raise HTTPException(409, "That revision names the patient differently, so it stays past.")
    if earlier.expired:
        raise HTTPException(409, "That revision's images have expired.")


def known_subject(site: Site, prediction_id: int, stored: overlays.Overlays | None) -> Subject:
    """A refusal records nothing of the patient, and neither do the first release's overlays."""
    if stored and stored.about:
        return stored.subject
    with site.database.read() as session:
        study = session.get_one(Study, session.get_one(Prediction, prediction_id).study_id)
        entered = lineage_of(session, prediction_id).body
    dated = study.study_date.isdecimal() and study.birth_date.isdecimal()
    age = (int(study.study_date) - int(study.birth_date)) // 10_000 if dated else None
    return Subject(
        height_cm=entered.get("height_cm"), weight_kg=entered.get("weight_kg"), age_years=age
    )


@router.post("/corrections")
def correct(site: CurrentSite, login: Reviewer, job_id: Id, body: Correction) -> Queued:
    """Have a worker measure again, with these changes, as a new revision."""
    document = _document(site, job_id)
    _check_seen(site, body)
    found = stored_file(site, job_id, overlays.NAME)
    changes = body.model_dump(mode="json", exclude_defaults=True, exclude={"seen_review"})
    stored = overlays.Overlays(found[0]) if found else None
    subject = known_subject(site, job_id, stored)
    try:
        Changes(**changes).check(from_json(document.result), len(document.series), stored, subject)
    except ValueError as error:
        raise HTTPException(422, str(error)) from error
    if body.restore is not None:
        _check_restorable(site, document, body.restore)
    with site.database.write() as session:
        new = reviews.request_correction(
            session, job_id, changes, actor=login.name, seen_review=body.seen_review
        )
    return Queued(id=new)


@router.post("/decision")
def decide(site: CurrentSite, login: Reviewer, job_id: Id, body: Decision) -> Recorded:
    """Accept a result, or reject and withdraw it. Rejecting a proposed revision sends nothing."""
    _document(site, job_id)
    _check_seen(site, body)
    with site.database.write() as session:
        review = reviews.decide(
            session, job_id, reviewer=login.name, signature=login.signature, **body.model_dump()
        )
    return Recorded(id=job_id, review=review)
