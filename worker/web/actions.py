"""What reviewers and administrators can do to a result."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException, Response
from fastapi.responses import RedirectResponse

from db.queue import jobs, outbox, studies
from db.results import reviews
from db.tables import Document, Job, Study
from worker.jobs.changes import Changes, Strict
from worker.report import overlays
from worker.web.access import Administrator, CurrentSite, Id, Operator, Reviewer
from worker.web.results import stored_file

router = APIRouter(prefix="/results/{job_id}", include_in_schema=False)


class CorrectionRequest(Strict):
    changes: Changes
    seen_review: int | None = None


def _to_result(job_id: int) -> Response:
    return RedirectResponse(f"/results/{job_id}", 303)


@router.post("/corrections")
def correct(
    site: CurrentSite, login: Reviewer, job_id: Id, body: CorrectionRequest
) -> dict[str, int]:
    with site.database.read() as session:
        document = session.get(Document, job_id)
    if document is None:
        raise HTTPException(404, f"There is no prediction {job_id}.")
    found, cine = stored_file(site, job_id, overlays.NAME), document.result["cine"]
    stored = overlays.Overlays(found[0]) if found else None
    try:
        body.changes.check(len(document.series), stored, (cine["ed_phase"], cine["es_phase"]))
    except ValueError as error:
        raise HTTPException(422, str(error)) from error
    changes = body.changes.model_dump(mode="json", exclude_defaults=True)
    with site.database.write() as session:
        new = reviews.request_correction(
            session, job_id, changes, actor=login.name, seen_review=body.seen_review
        )
    return {"id": new}


@router.post("/decision")
def decide(
    site: CurrentSite,
    login: Reviewer,
    job_id: Id,
    decision: Annotated[Literal["accept", "reject"], Form()],
    label: Annotated[Literal["NOR", "RVA", "HCM", "DCM", "MINF"] | None, Form()] = None,
    comment: Annotated[str, Form(max_length=4000)] = "",
    seen_review: Annotated[int | None, Form()] = None,
) -> Response:
    # DICOM text allows no control character but line breaks.
    comment = "".join(c if c.isprintable() or c in "\r\n" else " " for c in comment).strip()
    if decision == "reject" and not comment:
        raise HTTPException(422, "Say in the comment why the result is rejected.")
    with site.database.write() as session:
        reviews.decide(
            session,
            job_id,
            reviewer=login.name,
            accepted=decision == "accept",
            label=label,
            comment=comment,
            seen_review=seen_review,
        )
    return _to_result(job_id)


@router.post("/retry")
def retry(site: CurrentSite, login: Operator, job_id: Id) -> Response:
    with site.database.write() as session:
        return _to_result(jobs.retry(session, job_id, login.name))


@router.post("/resend")
def resend(site: CurrentSite, login: Operator, job_id: Id) -> Response:
    hold = site.settings.report.hold_until_accepted
    with site.database.write() as session:
        outbox.resend(session, job_id, site.settings.routes, login.name, hold=hold)
    return _to_result(job_id)


@router.post("/erase")
def erase(
    site: CurrentSite, login: Administrator, job_id: Id, patient_id: Annotated[str, Form()] = ""
) -> Response:
    """Every study of this result's patient. The id must be typed, to confirm."""
    with site.database.read() as session:
        job = session.get(Job, job_id)
        study = session.get_one(Study, job.study_id) if job else None
        if study is None or study.erased or (study.patient_id or "no id") != patient_id:
            raise HTTPException(422, "Type this patient's id, exactly, to erase their studies.")
        same_id = (
            studies.patient_studies(session, patient_id, study.issuer)
            if study.patient_id
            else [study]
        )
        person = study.patient_name, study.birth_date
        if any((other.patient_name, other.birth_date) != person for other in same_id):
            raise HTTPException(
                409,
                "Studies with this id differ in name or birth date. `cinebeat erase` lists them.",
            )
        reviews.check_none_is_unsent(session, [each.id for each in same_id])
    for each in same_id:
        with site.database.write() as session:
            studies.erase(session, each.id, login.name, site.store.unlink)
    site.database.scrub()
    return _to_result(job_id)
