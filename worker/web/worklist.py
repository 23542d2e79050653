"""The list of studies that wait for a reviewer."""

import hashlib
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from db.audit.queries import Row
from db.audit.worklist import count_for_review, next_for_review, waiting_rows
from db.database import now
from db.queue import vitals
from db.states import Attention
from worker.audit import export, search
from worker.web.access import CurrentSite, Viewer
from worker.web.filters import PAGE_ROWS, Search
from worker.web.rendering import page
from worker.web.typed_search import TypedSearch

router = APIRouter(include_in_schema=False)

HEADINGS = {
    Attention.MISFILED: "Possibly under the wrong patient in the PACS",
    Attention.ABNORMAL: "Abnormal measurement",
    Attention.FAILED: "Failed",
    Attention.PATTERN: "Suggested pattern of disease",
    Attention.BORDERLINE: "Borderline measurement",
    Attention.FLAGGED: "Quality flag",
    Attention.UNREVIEWED: "Routine",
    Attention.REFUSED: "Not measured",
    Attention.WAITING: "Being measured",
    Attention.SETTLED: "Done",
}


def _rank(row: Row) -> Attention:
    return max(rank for rank in Attention if rank <= row["attention"])


def _next_page(request: Request, by: Search, last: Row) -> str:
    place = {"page": by.page + 1} if last["attention"] else {"before": last["id"]}
    return request.url.include_query_params(**place).query


@router.get("/")
def worklist(request: Request, site: CurrentSite, login: Viewer, typed: TypedSearch) -> Response:
    by = typed.by
    if typed.problems:
        return page(request, "worklist.html", 422, by=by, problems=typed.problems)
    with site.database.read() as session:
        skipped = (by.page - 1) * PAGE_ROWS
        found = waiting_rows(
            session, by.filter, limit=PAGE_ROWS + 1, offset=skipped, before=by.before
        )
        counts = {"arriving": vitals.arriving(session), "waiting": count_for_review(session)}
        moment = now(session)
    # An open list asks every few seconds, and the log needs only what it has not shown before.
    version = f'"{hashlib.sha256(export.to_json({"rows": found, **counts}).encode()).hexdigest()}"'
    if request.headers.get("if-none-match") == version:
        return Response(status_code=304)
    rows = [row | {"rank": _rank(row)} for row in found[:PAGE_ROWS]]
    search.record_search(site, "searched", login.name, by.filter, rows)
    return page(
        request,
        "worklist.html",
        by=by,
        problems=[],
        rows=rows,
        headings=HEADINGS,
        more=_next_page(request, by, rows[-1]) if len(found) > PAGE_ROWS else None,
        now=moment,
        version=version,
        **counts,
    )


@router.get("/next")
def next_study(
    site: CurrentSite, _: Viewer, after: Annotated[int | None, Query(ge=1, lt=2**31)] = None
) -> Response:
    with site.database.read() as session:
        number = next_for_review(session, after)
    return RedirectResponse("/" if number is None else f"/results/{number}", 303)
