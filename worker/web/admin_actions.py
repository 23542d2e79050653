"""What the forms of the administrator's page do."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response
from pydantic import BaseModel, StringConstraints
from sqlalchemy.orm import Session

from db.database import Conflict
from db.queue import jobs, orders, overview, undelivered
from db.queue.undelivered import Changed, Selection
from db.states import UNSENT, DeliveryState
from worker.ingest import remotes
from worker.ingest.orders import ask
from worker.site import Site
from worker.web.access import Administrator, CurrentSite, Id
from worker.web.admin import Done, back, render
from worker.web.rendering import page

router = APIRouter(prefix="/admin", include_in_schema=False)

Text = Annotated[str, StringConstraints(max_length=200, pattern=r"^[^\x00]*$")]
Row = Annotated[str, StringConstraints(pattern=rf"^({'|'.join(UNSENT)}):\w+$")]
NOTHING_TICKED = "Tick at least one row of the outbox."


@router.post("/jobs/retry")
def retry_jobs(
    site: CurrentSite,
    login: Administrator,
    like: Annotated[int | None, Form(ge=1, le=2**31 - 1)] = None,
) -> Response:
    with site.database.read() as session:
        failed = overview.failed_jobs(session, like)
    count = 0
    for job_id in failed:  # each in a transaction of its own, for the order of the locks
        with suppress(Conflict), site.database.write() as session:
            jobs.retry(session, job_id, login.name)
            count += 1
    return back(Done.REQUEUED, count)


class Ticked(BaseModel):
    """Rows of one destination's outbox."""

    destination: Text
    row: list[Row] = []
    to: Text = ""
    confirmed: int | None = None
    """How many objects the administrator agreed to cancel."""
    decisions: bool = False

    @property
    def selections(self) -> list[Selection]:
        kinds = defaultdict(list)
        for state, _, kind in (row.partition(":") for row in self.row):
            kinds[DeliveryState(state)].append(kind)
        # Pending ones first, because an action can make refused ones pending.
        return [
            Selection(destination=self.destination, kinds=kinds[state], state=state)
            for state in UNSENT
            if state in kinds
        ]


TickedRows = Annotated[Ticked, Form()]


def _change(
    request: Request,
    site: Site,
    ticked: Ticked,
    done: Done,
    action: Callable[[Session, Selection], Changed],
) -> Response:
    if not ticked.row:
        return render(request, site, 422, mistake=NOTHING_TICKED)
    changes = []
    try:
        for selection in ticked.selections:
            with site.database.write() as session:
                changes.append(action(session, selection))
    except Conflict as error:
        return render(request, site, 422, mistake=str(error))
    return back(done, sum(each.objects for each in changes), sum(each.left for each in changes))


@router.post("/outbox/retry")
def retry(
    request: Request, site: CurrentSite, login: Administrator, ticked: TickedRows
) -> Response:
    def action(session: Session, chosen: Selection) -> Changed:
        return undelivered.retry(session, chosen, site.settings.routes, login.name)

    return _change(request, site, ticked, Done.RETRIED, action)


@router.post("/outbox/reroute")
def reroute(
    request: Request, site: CurrentSite, login: Administrator, ticked: TickedRows
) -> Response:
    def action(session: Session, chosen: Selection) -> Changed:
        return undelivered.reroute(session, chosen, ticked.to, site.settings.routes, login.name)

    if not ticked.to:
        return render(request, site, 422, mistake="Choose the destination to re-route them to.")
    return _change(request, site, ticked, Done.REROUTED, action)


@router.post("/outbox/cancel")
def cancel(
    request: Request, site: CurrentSite, login: Administrator, ticked: TickedRows
) -> Response:
    """It asks first, and again if more objects have joined those rows meanwhile."""

    def action(session: Session, chosen: Selection) -> Changed:
        return undelivered.cancel(session, chosen, login.name, decisions=ticked.decisions)

    with site.database.read() as session:
        rows = [row for chosen in ticked.selections for row in undelivered.summary(session, chosen)]
    if sum(row.objects for row in rows) > (ticked.confirmed or 0):
        status = 200 if ticked.confirmed is None else 409
        return page(request, "admin_cancel.html", status, ticked=ticked, rows=rows)
    return _change(request, site, ticked, Done.CANCELLED, action)


class Asked(BaseModel):
    source: Text = ""
    study_uid: Text = ""
    accession: Text = ""
    patient_id: Text = ""
    first_day: Text = ""
    last_day: Text = ""
    deliver: bool = False


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise Conflict("Give a day as YYYY-MM-DD.") from None


@router.post("/pulls")
def pull(
    request: Request, site: CurrentSite, login: Administrator, asked: Annotated[Asked, Form()]
) -> Response:
    typed = asked.model_dump()
    try:
        days: dict[str, Any] = {name: _day(typed[name]) for name in ("first_day", "last_day")}
        with site.database.write() as session:
            order_id = ask(session, site.settings, login.name, **typed | days)
    except Conflict as error:
        return render(request, site, 422, mistake=f"Nothing was pulled. {error}", typed=typed)
    return back(Done.PULL_ASKED, order_id)


@router.post("/pulls/{order_id}/cancel")
def cancel_pull(
    request: Request, site: CurrentSite, login: Administrator, order_id: Id
) -> Response:
    try:
        with site.database.write() as session:
            orders.cancel(session, order_id, login.name)
    except Conflict as error:
        return render(request, site, 409, mistake=str(error))
    return back(Done.PULL_CANCELLED, order_id)


@router.post("/test")
def check_connection(
    request: Request,
    site: CurrentSite,
    _: Administrator,
    source: Annotated[Text, Form()] = "",
    destination: Annotated[Text, Form()] = "",
) -> Response:
    """Only a configured archive can be named, so the form reaches no other host."""
    settings = site.settings
    archives = settings.sources if source else settings.destinations
    name = source or destination
    if (remote := next((each for each in archives if each.ae_title == name), None)) is None:
        return render(request, site, 422, mistake="That archive is not configured.")
    try:
        return render(request, site, tested=f"{name}: {remotes.probe(remote, settings)}.")
    except remotes.Fault as fault:
        return render(request, site, mistake=f"{name}: {fault}")
