"""One result: its page and its images."""

import json
import struct
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request, Response

from db.audit import queries
from db.audit.worklist import other_results
from db.tables import Study
from pipeline.networks.model_folder import ModelError, ModelFolder
from worker.report import overlays
from worker.report.result import from_json
from worker.site import Site
from worker.web import plots
from worker.web.access import CurrentSite, Id, Viewer
from worker.web.actions import erasable
from worker.web.audit import viewed_history
from worker.web.files import opened
from worker.web.rendering import page
from worker.web.standing import standing_of

router = APIRouter(prefix="/results/{job_id}", include_in_schema=False)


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
        held=site.settings.report.hold_until_accepted,
    )


@router.get("/images")
def images(
    site: CurrentSite, login: Viewer, job_id: Id, only: Annotated[int | None, Query(ge=0)] = None
) -> Response:
    """A length, that much JSON, then each slice's images, labels and saliency as bytes."""
    stored = overlays.Overlays(opened(site, login.name, "viewed", job_id, overlays.NAME))
    slices, parts = [], []
    for index in (n for n in range(stored.shape[1]) if only in (None, n)):
        arrays = [stored.get(f"{name}_{index}") for name in ("images", "labels", "saliency")]
        paths = stored.get(f"paths_{index}").astype(np.float64).round(2).tolist()
        slices.append({"index": index, "lengths": [array.size for array in arrays], "paths": paths})
        parts += [array.tobytes() for array in arrays]
    head = json.dumps(
        {"shape": stored.box_shape, "spacing": stored.spacing_mm, "slices": slices}
    ).encode()
    body = b"".join([struct.pack("<I", len(head)), head, *parts])
    return Response(body, media_type="application/octet-stream")
