"""The audit list and a study's history, as pages, JSON and CSV."""

from datetime import datetime
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from db import chain
from db.audit import queries
from db.audit.history import study_history
from worker.audit import export, search
from worker.report.spreadsheet import csv_lines
from worker.web.access import CurrentSite, Id, Viewer
from worker.web.filters import PAGE_ROWS, Searched
from worker.web.rendering import page

router = APIRouter()


class Entry(BaseModel, extra="allow"):
    """A prediction, or a job that has not made one yet."""

    id: int
    status: str
    created_at: datetime
    study_uid: str
    patient_id: str
    accession: str
    label: str | None
    final_label: str | None
    review_state: str | None
    refusal_code: str | None
    lv_ef_percent: float | None
    model: str | None


@router.get("/audit", include_in_schema=False)
def audit(request: Request, site: CurrentSite, login: Viewer, by: Searched) -> Response:
    with site.database.read() as session:
        found = queries.audit_rows(session, by.filter, limit=PAGE_ROWS + 1, before=by.before)
        rows, rest = found[:PAGE_ROWS], found[PAGE_ROWS:]
    search.record_search(site, "searched", login.name, by.filter, rows)
    more = request.url.include_query_params(before=rows[-1]["id"]).query if rest else None
    everything = request.url.remove_query_params("before").query
    return page(request, "audit.html", rows=rows, by=by, more=more, everything=everything)


@router.get("/api/predictions", response_model=list[Entry])
def predictions(site: CurrentSite, login: Viewer, by: Searched) -> Response:
    """Predictions and jobs, newest first, streamed."""
    rows = search.exported_rows(site, login.name, by.filter, by.limit, by.before)
    return StreamingResponse(
        export.in_chunks(export.json_list(rows)), media_type="application/json"
    )


@router.get("/api/predictions.csv", response_class=StreamingResponse)
def predictions_csv(site: CurrentSite, login: Viewer, by: Searched) -> Response:
    """The same, safe to open in a spreadsheet."""
    rows = search.exported_rows(site, login.name, by.filter, by.limit, by.before)
    return StreamingResponse(
        export.in_chunks(csv_lines(search.COLUMNS, rows)),
        media_type="text/csv",
        headers={"Content-Disposition": 'attachment; filename="predictions.csv"'},
    )


def viewed_history(site: CurrentSite, login: Viewer, job_id: int) -> queries.Row:
    with site.database.read() as session:
        history = study_history(session, job_id)
    if history is None:
        raise HTTPException(404, f"There is no prediction or job {job_id}.")
    with site.database.write() as session:
        chain.append(session, "viewed", login.name, history["study"]["id"], prediction=job_id)
    return history


@router.get("/api/predictions/{job_id}", response_model=dict[str, Any])
def history(site: CurrentSite, login: Viewer, job_id: Id) -> Response:
    """The whole history of the study that this prediction or job belongs to."""
    return Response(
        export.to_json(viewed_history(site, login, job_id)), media_type="application/json"
    )


@router.get("/api/openapi.json", include_in_schema=False)
def openapi(request: Request, _: Viewer) -> dict[str, Any]:
    description: dict[str, Any] = request.app.openapi()
    return description
