"""One result: its page and its images."""

import json
from typing import Any, cast

from fastapi import APIRouter, HTTPException, Request, Response

from db.audit import queries
from db.audit.worklist import other_results
from db.results.history import read_history
from db.tables import Document, Job, Study
from pipeline.networks.model_folder import ModelError, ModelFolder
from pipeline.types import Analysed, Subject
from worker.jobs.changes import OVERRULABLE
from worker.report import overlays
from worker.report.overlays import Overlays
from worker.report.result import from_json
from worker.site import Site
from worker.web import plots, viewer
from worker.web.access import CurrentSite, Id, Viewer
from worker.web.actions import erasable
from worker.web.audit import viewed_history
from worker.web.files import viewed
from worker.web.rendering import page
from worker.web.reviews import known_subject
from worker.web.standing import standing_of

router = APIRouter(prefix="/results/{job_id}", include_in_schema=False)

BYTES = "application/octet-stream"


def _training_groups(site: Site, prediction: queries.Row) -> dict[str, Any]:
    """Of the model that made the prediction; empty if its copy is lost."""
    try:
        cascades = json.loads(
            ModelFolder(site.store.model_path(prediction["model"])).read("cascade.json")
        )
    except ModelError:
        return {}
    indexed = prediction["result"]["diagnosis"]["indexed"]
    return next((cascade["groups"] for cascade in cascades if cascade["indexed"] == indexed), {})


def _subject(site: Site, prediction: queries.Row) -> Subject:
    """Damaged overlays must not keep the page from opening: its viewer says what is wrong."""
    files = [o["sha256"] for o in prediction["outputs"] if o["name"] == overlays.NAME]
    intact = files and not site.store.problem(files[-1])
    stored = Overlays(site.store.path(files[-1])) if intact else None
    return known_subject(site, prediction["id"], stored)


@router.get("")
def result_page(request: Request, site: CurrentSite, login: Viewer, job_id: Id) -> Response:
    history = viewed_history(site, login, job_id)
    predictions = {prediction["id"]: prediction for prediction in history["predictions"]}
    with site.database.read() as session:
        study = session.get_one(Study, history["study"]["id"])
        others = other_results(session, study)
    common = {
        "history": history,
        "study": history["study"],
        "job": next(job for job in history["jobs"] if job["id"] == job_id),
        "current": next((p for p in predictions.values() if p["is_current"]), None),
        "others": others,
        "erasable": erasable(site, study)
        if login.role == "administrator" and not study.erased
        else {},
    }
    if (prediction := predictions.get(job_id)) is None:
        return page(request, "job.html", **common)
    result = from_json(prediction["result"])
    return page(
        request,
        "result.html",
        **common,
        prediction=prediction,
        result=result,
        standing=standing_of(site, history, prediction),
        **plots.result_charts(result, _training_groups(site, prediction)),
        subject=_subject(site, prediction),
        overrulable=OVERRULABLE,
        held=site.settings.report.hold_until_accepted,
    )


@router.get("/state")
def state(site: CurrentSite, _: Viewer, job_id: Id) -> dict[str, Any]:
    """For an open page to poll. It holds nothing of the patient, so it is no view to log."""
    with site.database.read() as session:
        if (job := session.get(Job, job_id)) is None:
            raise HTTPException(404, f"There is no prediction or job {job_id}.")
        history, made = read_history(session, job.study_id), session.get(Document, job_id)
        refusal = made and made.result["refusal"]
    return {
        "status": job.status,
        "refusal": refusal and refusal["message"],
        "error": job.error,
        "open": [revision.id for revision in history.open],
        "review": history.latest_review,
    }


def _shown(site: Site, actor: str, job_id: int) -> tuple[Analysed, Overlays]:
    stored = Overlays(viewed(site, actor, job_id, overlays.NAME))
    with site.database.read() as session:
        return cast(Analysed, from_json(session.get_one(Document, job_id).result)), stored


@router.get("/images")
def images(site: CurrentSite, login: Viewer, job_id: Id) -> Response:
    return Response(viewer.stack(*_shown(site, login.name, job_id)), media_type=BYTES)


@router.get("/surroundings")
def surroundings(site: CurrentSite, login: Viewer, job_id: Id) -> Response:
    return Response(viewer.surroundings(*_shown(site, login.name, job_id)), media_type=BYTES)
