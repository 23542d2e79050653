"""The list of studies that wait for a reviewer."""

from fastapi import APIRouter, Request, Response

from db.audit.worklist import waiting_rows
from db.queue import vitals
from worker.audit import search
from worker.web.access import CurrentSite, Viewer
from worker.web.filters import PAGE_ROWS, Searched
from worker.web.rendering import page

router = APIRouter()


@router.get("/", include_in_schema=False)
def worklist(request: Request, site: CurrentSite, login: Viewer, by: Searched) -> Response:
    with site.database.read() as session:
        rows = waiting_rows(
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
