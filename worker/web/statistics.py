"""How the results fare with reviewers."""

from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from db.audit.statistics import GROUPINGS, statistics
from worker.web import plots
from worker.web.access import CurrentSite, Viewer
from worker.web.rendering import page

router = APIRouter()
Grouping = Literal["month", "scanner", "model"]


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
