"""The audit list, a study's history and its revisions compared, as pages, JSON and CSV."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from db import chain
from db.audit import queries
from db.audit.history import study_history
from worker.audit import export, search
from worker.audit.comparison import compare, predecessor
from worker.audit.story import last_decision, story
from worker.report.result import from_json
from worker.report.spreadsheet import csv_lines
from worker.site import Site
from worker.web.access import CurrentSite, Id, Viewer
from worker.web.filters import PAGE_ROWS, Form, Number, Searched
from worker.web.rendering import page
from worker.web.typed_search import TypedSearch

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


class Pair(Form):
    other: Number | None = None
    to: Number | None = None


@router.get("/audit", include_in_schema=False)
def audit(request: Request, site: CurrentSite, login: Viewer, typed: TypedSearch) -> Response:
    by = typed.by
    if typed.problems:
        return page(request, "audit.html", 422, by=by, problems=typed.problems)
    filtered = list(dict.fromkeys(limits.key for limits in by.filter.ranges))
    with site.database.read() as session:
        found = queries.audit_rows(session, by.filter, limit=PAGE_ROWS + 1, before=by.before)
        rows = queries.with_values(session, found[:PAGE_ROWS], filtered)
    search.record_search(site, "searched", login.name, by.filter, rows)
    next_page = len(found) > PAGE_ROWS
    return page(
        request,
        "audit.html",
        rows=rows,
        by=by,
        problems=[],
        filtered=filtered,
        more=request.url.include_query_params(before=rows[-1]["id"]).query if next_page else None,
        everything=request.url.remove_query_params("before").query,
    )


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


def _history(site: Site, job_id: int) -> queries.Row:
    with site.database.read() as session:
        history = study_history(session, job_id)
    if history is None:
        raise HTTPException(404, f"There is no prediction or job {job_id}.")
    return history


def _record(site: Site, kind: str, actor: str, history: queries.Row, **details: Any) -> None:
    with site.database.write() as session:
        study_id = history["study"]["id"]
        chain.append(session, kind, actor, study_id, prediction=history["id"], **details)


def viewed_history(site: CurrentSite, login: Viewer, job_id: int) -> queries.Row:
    """With the `story` that history.html tells. This is the one view that a page load logs."""
    history = _history(site, job_id)
    _record(site, "viewed", login.name, history)
    return history | {"story": story(history)}


@router.get("/api/predictions/{job_id}", response_model=dict[str, Any])
def history(site: CurrentSite, login: Viewer, job_id: Id) -> Response:
    """The whole history of the study that this prediction or job belongs to."""
    history = _history(site, job_id)
    _record(site, "exported", login.name, history, what="history")
    return Response(export.to_json(history), media_type="application/json")


@router.get("/results/{job_id}/compare", include_in_schema=False)
def comparison(
    request: Request, site: CurrentSite, login: Viewer, job_id: Id, pair: Annotated[Pair, Query()]
) -> Response:
    """By default, this revision against the one that it came from."""
    history = _history(site, job_id)
    revisions = {each["id"]: each for each in history["predictions"]}
    after = revisions.get(pair.to or job_id)
    before = after and revisions.get(pair.other or predecessor(after, revisions))
    if not (before and after):
        raise HTTPException(404, "Only two results of the same study can be compared.")
    _record(site, "viewed", login.name, history | {"id": after["id"]}, other=before["id"])
    return page(
        request,
        "compare.html",
        history=history,
        before=before,
        after=after,
        decision=last_decision,
        comparison=compare(from_json(before["result"]), from_json(after["result"])),
    )


@router.get("/api/openapi.json", include_in_schema=False)
def openapi(request: Request, _: Viewer) -> dict[str, Any]:
    description: dict[str, Any] = request.app.openapi()
    return description
