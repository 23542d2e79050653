"""The audit log: logins, account changes, exports and all else, as a page and as CSV."""

from datetime import date
from typing import Annotated, Literal, Self

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field, model_validator

from db import chain, users
from db.audit import log
from worker.audit import export, search, wording
from worker.report.spreadsheet import csv_lines
from worker.web.access import CurrentSite, Viewer
from worker.web.filters import Form, Number, Text
from worker.web.rendering import page
from worker.web.typed_search import typed

router = APIRouter()
PAGE_ROWS = 100
ABOUT_PEOPLE = ("logins", "accounts")
"""Topics that are kept from reviewers."""
COLUMNS = ("id", "at", "actor", "kind", "study_id", "what", "details")


class LogSearch(Form):
    topic: Literal["logins", "accounts", "exports", "views", "decisions", "erasures"] | None = None
    person: Text | None = Field(None, description="What they did, or was done to their account.")
    study: Number | None = Field(None, description="With the searches and exports that held it.")
    since: date | None = None
    until: date | None = None
    before: Number | None = Field(None, description="For the page: only events below this one.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        search.check_order("dates", self.since, self.until)
        return self

    def filter(self, login: users.Login) -> log.EventFilter:
        closed = _closed_to(login)
        if self.topic in closed:
            raise HTTPException(403, "This needs the role auditor or administrator.")
        return log.EventFilter(
            kinds=log.TOPICS[self.topic] if self.topic else (),
            but_kinds=[kind for topic in closed for kind in log.TOPICS[topic]],
            **self.model_dump(exclude={"topic", "before"}),
        )


Searched = Annotated[LogSearch, Query()]


def _closed_to(login: users.Login) -> tuple[str, ...]:
    return ABOUT_PEOPLE if login.role == "reviewer" else ()


@router.get("/audit/events", include_in_schema=False)
def log_page(request: Request, site: CurrentSite, login: Viewer) -> Response:
    form = typed(LogSearch, request)
    by = form.by
    topics = {key: name for key, name in wording.TOPICS.items() if key not in _closed_to(login)}
    if form.problems:
        return page(request, "log.html", 422, by=by, topics=topics, problems=form.problems)
    with site.database.read() as session:
        found = log.events(session, by.filter(login), limit=PAGE_ROWS + 1, before=by.before)
        rows, rest = found[:PAGE_ROWS], found[PAGE_ROWS:]
        jobs = log.job_of_each_study(session, {row["study_id"] for row in rows})
    return page(
        request,
        "log.html",
        by=by,
        topics=topics,
        problems=[],
        rows=[row | {"what": wording.sentence(row)} for row in rows],
        jobs=jobs,
        more=request.url.include_query_params(before=rows[-1]["id"]).query if rest else None,
        everything=request.url.remove_query_params("before").query,
    )


@router.get("/api/events.csv", response_class=StreamingResponse)
def log_csv(site: CurrentSite, login: Viewer, by: Searched) -> Response:
    """The audit log, newest first. It holds no patient's identity."""
    chosen = by.filter(login)
    with site.database.write() as session:
        chain.append(session, "exported", login.name, what="log")
    rows = (
        row | {"what": wording.sentence(row), "details": export.to_json(row["details"])}
        for row in search.all_events(site, chosen)
    )
    return StreamingResponse(
        export.in_chunks(csv_lines(COLUMNS, rows)),
        media_type="text/csv",
        headers={"Content-Disposition": 'attachment; filename="events.csv"'},
    )
