"""What a report takes from SQL: the decision on its result, and the patient's last study."""

from collections.abc import Mapping
from datetime import UTC, date

from sqlalchemy.orm import Session

from db.audit.worklist import other_results
from db.states import ReviewState
from db.tables import Document, Prediction, Review, Study
from dicom_io.writing.edition import Edition, Signature
from worker.report.change import Previous
from worker.report.result import from_json


def _signature(review: Review, organisation: str) -> Signature:
    return Signature(
        reviewer=review.reviewer,
        organisation=organisation,
        accepted=review.accepted,
        at=review.created_at.replace(tzinfo=UTC),
        label=review.label,
        comment=review.comment,
        impression=review.impression,
        wall_motion=tuple(review.wall_motion) if review.wall_motion else None,
    )


def edition_of(prediction: Prediction, review: Review | None, organisation: str) -> Edition:
    return Edition(
        software=prediction.software,
        model=prediction.model,
        revision=prediction.revision,
        review=_signature(review, organisation) if review else None,
        corrected=prediction.corrects is not None,
    )


def previous_of(session: Session, study_id: int, identity: Mapping[str, str]) -> Previous | None:
    """The standing result of the latest earlier day, for the patient whom the report names."""
    for row in other_results(session, Study(id=study_id, **identity)):
        if row["study_date"] and row["study_date"] < identity["study_date"]:
            result = from_json(session.get_one(Document, row["id"]).result)
            if any(result.values[f"{side}_edv_ml"] is not None for side in ("lv", "rv")):
                signed = row["review_state"] is ReviewState.ACCEPTED
                day = date.fromisoformat(row["study_date"])
                return Previous(day=day, result=result, signed=signed)
    return None
