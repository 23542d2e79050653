"""The administrator's page. It names no patient, so it can be polled without filling the log."""

from collections import defaultdict
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from db.database import now
from db.queue import orders, overview, undelivered, vitals
from db.states import DeliveryState
from worker.site import Site
from worker.web import health
from worker.web.access import Administrator, CurrentSite
from worker.web.rendering import page

router = APIRouter(prefix="/admin", include_in_schema=False)

MAX_RESULTS = 50
MAX_SILENT = 5
UNITS = (("d", timedelta(days=1)), ("h", timedelta(hours=1)), ("min", timedelta(minutes=1)))
Count = Annotated[int, Query(ge=0, le=10**9)]


class Done(StrEnum):
    """What an action did. An address carries only these names, so no link can word a message."""

    REQUEUED = "requeued"
    RETRIED = "retried"
    REROUTED = "rerouted"
    CANCELLED = "cancelled"
    PULL_ASKED = "pull_asked"
    PULL_CANCELLED = "pull_cancelled"


def back(done: Done, count: int, left: int = 0) -> Response:
    query = urlencode({"done": done, "count": count, "left": left})
    return RedirectResponse(f"/admin?{query}", 303)


def _age(span: timedelta) -> str:
    for name, unit in UNITS:
        if span >= 2 * unit:
            return f"{span // unit} {name}"
    return f"{max(span.total_seconds(), 0):.0f} s"


def render(request: Request, site: Site, status_code: int = 200, **shown: Any) -> Response:
    """`shown` is what an action has to say."""
    settings, outbox = site.settings, defaultdict(list)
    with site.database.read() as session:
        moment, processes = now(session), overview.processes(session)
        for backlog in undelivered.summary(session):
            outbox[backlog.destination].append(backlog)
        results = undelivered.by_result(session)
        figures = {
            "vitals": vitals.vitals(session),
            "lanes": overview.lanes(session),
            "causes": overview.causes(session),
            "last_arrival": overview.last_arrival(session),
            "stuck": undelivered.problems(session, settings.routes),
            "pulls": orders.recent(session),
        }

    def age(since: datetime) -> str:
        return _age(moment - since)

    failing = [
        f"sending to {name} has failed, and is being retried"
        for name in settings.routes
        if any(row.error and row.state == DeliveryState.PENDING for row in outbox.get(name, ()))
    ]
    return page(
        request,
        "admin.html",
        status_code,
        **figures,
        **{"done": None, "mistake": None, "tested": None, "typed": {}} | shown,
        problems=health.problems(site),
        failing=failing,
        settings=settings,
        moment=moment,
        age=age,
        processes=processes[: sum(each.alive for each in processes) + MAX_SILENT],
        outbox=outbox,
        results=results[:MAX_RESULTS],
        more_results=max(len(results) - MAX_RESULTS, 0),
        free_gb=site.store.free_bytes() / 1e9,
    )


@router.get("")
def show(
    request: Request,
    site: CurrentSite,
    _: Administrator,
    done: Done | None = None,
    count: Count = 0,
    left: Count = 0,
) -> Response:
    return render(request, site, done=done, count=count, left=left)
