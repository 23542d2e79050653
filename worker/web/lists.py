"""The worklist, the audit page, and their JSON and CSV forms."""

from datetime import date, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, field_validator, model_validator

from db import chain
from db.audit import queries
from db.audit.statistics import GROUPINGS, statistics
from db.queue import vitals
from worker.audit import export, search
from worker.web import plots
from worker.web.access import CurrentSite, Id, Viewer
from worker.web.rendering import page

router = APIRouter()

PAGE_ROWS = 50
Text = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]
Grouping = Literal["month", "scanner", "model"]


class Search(BaseModel):
    patient: Text | None = Field(None, description="An id, or the start of a name.")
    accession: Text | None = None
    study_from: date | None = None
    study_to: date | None = None
    analysed_from: date | None = None
    analysed_to: date | None = None
    status: (
        Literal["queued", "running", "analysed", "proposed", "refused", "failed", "superseded"]
        | None
    ) = None
    label: Literal["NOR", "RVA", "HCM", "DCM", "MINF"] | None = None
    model: Text | None = Field(None, description="The start of a model's id.")
    review: Literal["unreviewed", "accepted", "rejected"] | None = None
    undelivered: bool = False
    range: list[Text] = Field([], max_length=10, description="Such as lv_ef_percent:20:40.")
    before: int | None = Field(None, ge=1, lt=2**31, description="Only ids below this one.")
    limit: int | None = Field(None, ge=1, lt=2**31)
    page: int = Field(1, ge=1, le=10_000, description="Of the worklist.")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A form sends its empty fields too."""
        return {
            k: v.strip() if isinstance(v, str) else v
            for k, v in values.items()
            if v not in ("", [""])
        }

    @field_validator("range")
    @classmethod
    def _parse(cls, ranges: list[str]) -> list[str]:
        for text in ranges:
            search.parse_range(text)
        return ranges

    @property
    def filter(self) -> queries.Filter:
        plain = self.model_dump(exclude={"range", "before", "limit", "page"})
        return queries.Filter(**plain, ranges=tuple(map(search.parse_range, self.range)))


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


Searched = Annotated[Search, Query()]


@router.get("/", include_in_schema=False)
def worklist(request: Request, site: CurrentSite, login: Viewer, by: Searched) -> Response:
    with site.database.read() as session:
        rows = queries.worklist(
            session, by.filter, limit=PAGE_ROWS + 1, offset=(by.page - 1) * PAGE_ROWS
        )
        arriving = vitals.arriving(session)
    search.record_search(site, "searched", login.name, by.filter, rows[:PAGE_ROWS])
    more = (
        request.url.include_query_params(page=by.page + 1).query if len(rows) > PAGE_ROWS else None
    )
    return page(
        request, "worklist.html", rows=rows[:PAGE_ROWS], by=by, more=more, arriving=arriving
    )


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
        export.in_chunks(export.csv_lines(queries.COLUMNS, rows)),
        media_type="text/csv",
        headers={"Content-Disposition": 'attachment; filename="predictions.csv"'},
    )


def viewed_history(site: CurrentSite, login: Viewer, job_id: int) -> queries.Row:
    with site.database.read() as session:
        history = queries.history(session, job_id)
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


@router.get("/api/stats")
def stats(site: CurrentSite, _: Viewer, by: Grouping = "month") -> list[dict[str, Any]]:
    """Agreement with reviewers, size of corrections, refusal rate and turnaround."""
    with site.database.read() as session:
        return statistics(session, by)


@router.get("/stats", include_in_schema=False)
def stats_page(
    request: Request, site: CurrentSite, login: Viewer, by: Grouping = "month"
) -> Response:
    rows = stats(site, login, by)
    return page(
        request, "stats.html", rows=rows, by=by, groupings=GROUPINGS, bars=plots.bars(rows, by)
    )


@router.get("/api/openapi.json", include_in_schema=False)
def openapi(request: Request, _: Viewer) -> dict[str, Any]:
    description: dict[str, Any] = request.app.openapi()
    return description
