"""How the results fare with reviewers."""

import heapq
import threading
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field, model_validator
from sqlalchemy.exc import OperationalError

from db.audit.queries import Row
from db.audit.statistics import MODEL_DIGITS, Grouping, Statistics
from db.audit.tally import COMPARED, Studies, Values
from pipeline.measurements import MEASUREMENTS, Measurement
from worker.audit import headings
from worker.audit.search import check_order
from worker.report.charts import quality
from worker.report.charts.shapes import Chart
from worker.report.spreadsheet import csv_lines
from worker.web.access import Viewer
from worker.web.filters import Form, Text
from worker.web.rendering import page
from worker.web.typed_search import typed

Month = Annotated[str, Field(pattern=r"^\d{4}-(0[1-9]|1[0-2])$", description="Such as 2026-01.")]
PLOTTED_CHANGES, LISTED_CHANGES, PLOTTED_MONTHS = 300, 5, 24


@asynccontextmanager
async def _count_ahead(app: FastAPI) -> AsyncIterator[None]:
    """The first reading counts every study, and no visitor should have to wait for that."""

    def count() -> None:
        with suppress(OperationalError):  # the page says so, if the database is still away
            app.state.ledger.read()

    threading.Thread(target=count, name="statistics", daemon=True).start()
    yield


router = APIRouter(lifespan=_count_ahead)


class Choice(Form):
    by: Grouping = "month"
    since: Month | None = None
    until: Month | None = None
    scanner: Text | None = None
    model: Text | None = Field(None, description="The start of a model's id.")
    measurement: Literal[COMPARED] = "lv_ef_percent"  # type: ignore[valid-type]

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        check_order("months", self.since, self.until)
        return self

    def of(self, everything: Statistics) -> Statistics:
        scanner = "" if self.scanner == headings.UNKNOWN_SCANNER else self.scanner
        return everything.only(
            since=self.since, until=self.until, scanner=scanner, model=self.model
        )


def _everything(request: Request, _: Viewer) -> Statistics:
    statistics: Statistics = request.app.state.ledger.read()
    return statistics


Chosen = Annotated[Choice, Query()]
Everything = Annotated[Statistics, Depends(_everything)]


@router.get("/api/stats")
def stats(everything: Everything, choice: Chosen) -> list[dict[str, Any]]:
    """Refusals, turnaround, corrections and decisions, each in the month in which it happened."""
    return choice.of(everything).rows(choice.by)


@router.get("/api/stats.csv", response_class=StreamingResponse)
def stats_csv(everything: Everything, choice: Chosen) -> Response:
    """The same, for a spreadsheet."""
    columns = [choice.by, *Studies().figures(with_reanalysed=False)]
    return Response(
        "".join(csv_lines(columns, stats(everything, choice))),
        media_type="text/csv",
        headers={"Content-Disposition": f'attachment; filename="statistics-by-{choice.by}.csv"'},
    )


@router.get("/api/stats/agreement")
def agreement(everything: Everything, choice: Chosen) -> list[dict[str, Any]]:
    """For each main measurement: the machine's value against the one that was signed."""
    return choice.of(everything).agreement()


@router.get("/api/stats/drift")
def drift(everything: Everything, choice: Chosen) -> list[dict[str, Any]]:
    """One measurement's mean and bias, by month and scanner."""
    return choice.of(everything).drift(choice.measurement)


def _bland_altman(measurement: Measurement, values: Values) -> Chart | None:
    if not values.changes:
        return None
    figures, names = values.figures(), headings.VALUES
    lines = "limit_high", "bias", "limit_low"
    return quality.bland_altman(
        measurement,
        {c.signed_id: (c.machine, c.signed) for c in values.changes[-PLOTTED_CHANGES:]},
        {names[key]: figures[key] for key in lines if figures[key] is not None},
    )


def _drift_charts(measurement: Measurement, rows: list[Row]) -> dict[str, Any]:
    """Of the latest months, and of as many of the busiest scanners as there are colours."""
    months, busy = sorted({row["month"] for row in rows})[-PLOTTED_MONTHS:], Counter[str]()
    rows = [row for row in rows if row["month"] in months]
    for row in rows:
        busy[row["scanner"]] += row["measured"]
    scanners = [scanner for scanner, _ in busy.most_common(len(quality.COLOURS))]
    names = [scanner or headings.UNKNOWN_SCANNER for scanner in scanners]

    def series(key: str) -> dict[str, dict[str, float]]:
        return {
            name: {r["month"]: r[key] for r in rows if r["scanner"] == own and r[key] is not None}
            for name, own in zip(names, scanners, strict=True)
        }

    mean, bias = f"Machine's mean {measurement.name}", f"Bias of edited {measurement.name}"
    unit = quality.difference_unit(measurement)
    charts = (
        quality.by_month(mean, measurement.shown_unit, series("mean")),
        quality.by_month(bias, unit, series("bias"), around_zero=True),
    )
    return {
        "rows": rows,
        "charts": list(filter(None, charts)),
        "legend": list(zip(names, quality.COLOURS, strict=False)),
        "unplotted": len(busy) - len(scanners),
    }


@router.get("/stats", include_in_schema=False)
def stats_page(request: Request, everything: Everything) -> Response:
    form = typed(Choice, request)
    choice = form.by
    common: dict[str, Any] = {
        "choice": choice,
        "problems": form.problems,
        "headings": headings,
        "months": sorted({cell.month for cell in everything.cells}, reverse=True),
        "scanners": sorted({cell.scanner or headings.UNKNOWN_SCANNER for cell in everything.cells}),
        "models": sorted({cell.model[:MODEL_DIGITS] for cell in everything.cells}),
        "measurements": {key: MEASUREMENTS[key].name for key in COMPARED},
    }
    if form.problems:
        return page(request, "stats.html", 422, **common)
    chosen, measurement = choice.of(everything), MEASUREMENTS[choice.measurement]
    values = chosen.values(measurement.key)
    return page(
        request,
        "stats.html",
        **common,
        open_month=everything.open_month,
        rows=chosen.rows(choice.by),
        agreement=chosen.agreement(),
        measurement=measurement,
        unit_of=quality.difference_unit,
        bland_altman=_bland_altman(measurement, values),
        edited=len(values.changes),
        plotted=min(len(values.changes), PLOTTED_CHANGES),
        largest=heapq.nlargest(LISTED_CHANGES, values.changes, lambda c: abs(c.machine - c.signed)),
        drift=_drift_charts(measurement, chosen.drift(measurement.key)),
        plotted_months=PLOTTED_MONTHS,
    )
