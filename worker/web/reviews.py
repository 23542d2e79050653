"""Corrections and decisions, as the page and scripts alike send them."""

from typing import Literal

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field, StrictBool, field_validator, model_validator
from sqlalchemy import func, select

from db.results import reviews
from db.tables import Document, Review
from worker.jobs.changes import Changes, Index, Strict
from worker.report import overlays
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

    @field_validator("comment")
    @classmethod
    def _printable(cls, comment: str) -> str:
        """DICOM text allows no control character but line breaks."""
        return "".join(c if c.isprintable() or c in "\r\n" else " " for c in comment).strip()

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


@router.post("/corrections")
def correct(site: CurrentSite, login: Reviewer, job_id: Id, body: Correction) -> Queued:
    """Have a worker measure again, with these changes, as a new revision."""
    document = _document(site, job_id)
    _check_seen(site, body)
    found, cine = stored_file(site, job_id, overlays.NAME), document.result["cine"]
    changes = body.model_dump(mode="json", exclude_defaults=True, exclude={"seen_review"})
    stored = overlays.Overlays(found[0]) if found else None
    try:
        Changes(**changes).check(len(document.series), stored, (cine["ed_phase"], cine["es_phase"]))
    except ValueError as error:
        raise HTTPException(422, str(error)) from error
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
