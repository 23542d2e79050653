"""`cinebeat audit stats`."""

from datetime import datetime
from typing import Annotated, Any, Literal

import typer

from worker.cli.audit.options import AsJson, as_usage_error
from worker.cli.common import Config, site_from
from worker.cli.terminal import console, print_table


def _month(text: str) -> Any:
    return typer.Option(formats=["%Y-%m"], help=text)


def stats(
    by: Literal["month", "scanner", "model"] = "month",
    since: Annotated[datetime | None, _month("The first month.")] = None,
    until: Annotated[datetime | None, _month("The last month.")] = None,
    scanner: str | None = None,
    model: Annotated[str | None, typer.Option(help="The start of a model's id.")] = None,
    agreement: Annotated[
        bool, typer.Option("--agreement", help="Instead: machine against signed values.")
    ] = False,
    drift: Annotated[
        str | None,
        typer.Option(metavar="MEASUREMENT", help="Instead: its mean by month and scanner."),
    ] = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Refusals, turnaround, corrections and decisions, each in the month in which it happened."""
    from db.audit.records import month_of
    from db.audit.statistics import Ledger
    from db.audit.tally import COMPARED
    from pipeline.measurements import MEASUREMENTS
    from worker.audit import headings
    from worker.audit.export import to_json
    from worker.audit.search import check_order

    if drift and (agreement or drift not in COMPARED):
        raise typer.BadParameter(
            f"choose --agreement, or --drift with one of {', '.join(COMPARED)}"
        )
    first, last = (month_of(moment) if moment else None for moment in (since, until))
    with as_usage_error():
        check_order("months", first, last)
    everything = Ledger(site_from(config).database).read()
    chosen = everything.only(since=first, until=last, scanner=scanner, model=model)
    rows = chosen.agreement() if agreement else chosen.drift(drift) if drift else chosen.rows(by)
    if as_json:
        print(to_json(rows, indent=1))
    elif not rows:
        console.print("Nothing has been analysed that matches.")
    else:
        names = headings.VALUES if agreement or drift else headings.STUDIES
        if agreement:
            for row in rows:
                m = MEASUREMENTS[row["measurement"]]
                row["measurement"] = f"{m.name} ({m.shown_unit})"
        print_table([names[key] for key in rows[0]], [row.values() for row in rows])
