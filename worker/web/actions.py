"""What the page's forms do: retry, send again, erase."""

from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from db.queue import jobs
from db.queue.studies import identity_of
from db.results import reports
from db.results.erasure import with_patient_id
from db.tables import Job, Study
from worker.site import Site
from worker.upkeep import erasure
from worker.web.access import Administrator, CurrentSite, Id, Operator
from worker.web.rendering import page

router = APIRouter(prefix="/results/{job_id}", include_in_schema=False)


def _to_result(job_id: int) -> Response:
    return RedirectResponse(f"/results/{job_id}", 303)


@router.post("/retry")
def retry(site: CurrentSite, login: Operator, job_id: Id) -> Response:
    with site.database.write() as session:
        return _to_result(jobs.retry(session, job_id, login.name))


@router.post("/resend")
def resend(site: CurrentSite, login: Operator, job_id: Id) -> Response:
    hold = site.settings.report.hold_until_accepted
    with site.database.write() as session:
        reports.resend(session, job_id, site.settings.routes, login.name, hold=hold)
    return _to_result(job_id)


def erasable(site: Site, study: Study) -> dict[erasure.Candidate, bool]:
    """Every study under this one's patient id, and whether it looks like the same person's."""
    with site.database.read() as session:
        same_id = with_patient_id(session, study.patient_id, None) or [study]
        listed = erasure.candidates(session, same_id)
    theirs = erasure.of_one_person(listed, identity_of(study))
    return {candidate: candidate in theirs for candidate in listed}


@router.post("/erase")
def erase(
    request: Request,
    site: CurrentSite,
    login: Administrator,
    job_id: Id,
    patient_id: Annotated[str, Form()] = "",
    ticked: Annotated[list[int] | None, Form(alias="study")] = None,
) -> Response:
    """The studies that are ticked. The patient's id must be typed, to confirm."""
    with site.database.read() as session:
        job = session.get(Job, job_id)
        study = session.get_one(Study, job.study_id) if job else None
    if study is None or study.erased or (study.patient_id or "no id") != patient_id:
        raise HTTPException(422, "Type this patient's id, exactly, to erase their studies.")
    listed = erasable(site, study)
    chosen = [candidate for candidate in listed if candidate.study_id in (ticked or ())]
    if not chosen or len(chosen) != len(set(ticked or ())):
        raise HTTPException(422, "Tick the studies to erase, among those that the page lists.")
    erasure.check(site, chosen)
    left = [candidate for candidate in listed if candidate not in chosen]
    erased = erasure.erase(site, chosen, left, login.name)
    return page(request, "erased.html", erased=erased, left=left)
