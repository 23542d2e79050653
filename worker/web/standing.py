"""What a reviewer must be told of a prediction, besides its numbers, before deciding."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select

from db.audit import queries
from db.audit.worklist import other_identities
from db.chain import IDENTITY
from db.queue.studies import storable
from db.results import reviews
from db.results.history import read_history
from db.results.standing import missing_values
from db.tables import Prediction
from dicom_io.reading.files import read_identity, read_start
from worker.jobs.lineage import Lineage, lineage_of
from worker.site import Site


@dataclass(frozen=True, kw_only=True)
class Standing:
    identity: Mapping[str, str]
    """As the prediction's objects carry it."""
    other_identities: list[Mapping[str, str]]
    proposed: bool
    moved_result: int | None
    """The current result of the patient to whom its images have moved."""
    images_rejected: bool
    unmeasured: bool
    exposed: bool
    latest_review: int | None
    earlier_decision: queries.Row | None
    """The one in force, if it was made on another revision."""
    in_force: queries.Row | None
    lineage: Lineage
    overrules_rejection: bool
    chosen_label: str | None
    missing_values: list[str]
    lost_corrections: list[int]
    """Corrected revisions whose contours this one does not build on."""
    lost_flags: list[dict[str, Any]]
    """Warnings of the revision that it corrects, or would replace, which it does not carry."""


def _identity(site: Site, study: queries.Row, prediction: queries.Row) -> Mapping[str, str]:
    """A prediction that does not record it has it in its own report."""
    if prediction["identity"]:
        return dict(prediction["identity"])
    for output in prediction["outputs"]:
        if output["kind"] == "sr" and not site.store.problem(output["sha256"]):
            return storable(vars(read_identity(read_start(site.store.path(output["sha256"])))))
    return {name: study[name] for name in IDENTITY}


def _lost_corrections(
    predictions: Mapping[int, queries.Row], shown: queries.Row, lineage: Lineage
) -> list[int]:
    return [
        number
        for number, other in predictions.items()
        if other["corrects"]
        and not other["refusal_code"]
        and number not in lineage.revisions
        and (number < shown["id"] or other["is_current"])
    ]


def standing_of(site: Site, listed: queries.Row, prediction: queries.Row) -> Standing:
    """`listed` is the study's history as the page shows it, and so what its reader has seen."""
    study, predictions = (
        listed["study"],
        {each["id"]: each for each in listed["predictions"]},
    )
    decisions = sorted(
        (r for p in predictions.values() for r in p["reviews"]), key=lambda r: r["id"]
    )
    in_force = next((review for review in reversed(decisions) if not review["dismissal"]), None)
    elsewhere = in_force if in_force and in_force["prediction_id"] != prediction["id"] else None
    with site.database.read() as session:
        history = read_history(session, study["id"])
        lineage = lineage_of(session, prediction["id"])
        chosen = reviews.chosen_label(session, history)
        moved = Prediction.study_id == prediction["moved_to"], Prediction.is_current
        moved_result = session.scalar(select(Prediction.id).where(*moved))
    revision, identity = history.revision(prediction["id"]), _identity(site, study, prediction)
    current = next(
        each for each in predictions.values() if each["is_current"] or each is prediction
    )
    before = predictions.get(prediction["corrects"], current)
    codes = {flag["code"] for flag in prediction["result"]["flags"]}
    return Standing(
        identity=identity,
        other_identities=other_identities(study, identity),
        proposed=revision == history.proposed,
        moved_result=moved_result,
        images_rejected=revision.images_rejected,
        unmeasured=history.unmeasured,
        exposed=history.exposed,
        latest_review=decisions[-1]["id"] if decisions else None,
        earlier_decision=elsewhere,
        in_force=in_force,
        lineage=lineage,
        overrules_rejection=bool(in_force and not in_force["accepted"]),
        chosen_label=chosen,
        missing_values=missing_values(history, revision),
        lost_corrections=_lost_corrections(predictions, prediction, lineage),
        lost_flags=[flag for flag in before["result"]["flags"] if flag["code"] not in codes],
    )
