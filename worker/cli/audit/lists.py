"""`cinebeat audit list` and `events`."""

import sys
from datetime import date, datetime
from itertools import islice
from typing import Annotated, Any, Literal

import typer

from worker.cli.audit.options import EVENT, AsJson, as_usage_error
from worker.cli.common import Config, actor, site_from
from worker.cli.terminal import console, print_table

TABLE_ROWS, MAX_TABLE_ROWS = 200, 10_000
TABLE = {
    "id": "ID",
    "received_at": "Received (UTC)",
    "analysed_at": "Analysed (UTC)",
    "patient_id": "Patient",
    "accession": "Accession",
    "status": "Status",
    "label": "Label",
    "lv_ef_percent": "LV EF",
    "lv_ef_percent_low": "from",
    "lv_ef_percent_high": "to",
    "review_state": "Review",
    "final_label": "Signed as",
}


def _day(text: str) -> Any:
    return typer.Option(formats=["%Y-%m-%d"], help=text)


def _date(moment: datetime | None) -> date | None:
    return moment.date() if moment else None


def list_predictions(
    patient: Annotated[str | None, typer.Option(help="An id, or any part of a name.")] = None,
    accession: str | None = None,
    study_from: Annotated[datetime | None, _day("The earliest study date.")] = None,
    study_to: Annotated[datetime | None, _day("The latest study date.")] = None,
    received_from: Annotated[datetime | None, _day("First received on or after, in UTC.")] = None,
    received_to: Annotated[datetime | None, _day("First received on or before, in UTC.")] = None,
    since: Annotated[datetime | None, _day("Analysed on or after this day, in UTC.")] = None,
    until: Annotated[datetime | None, _day("Analysed on or before this day, in UTC.")] = None,
    status: Literal["queued", "running", "analysed", "proposed", "refused", "failed", "superseded"]
    | None = None,
    label: Literal["NOR", "RVA", "HCM", "DCM", "MINF"] | None = None,
    model: Annotated[str | None, typer.Option(help="The start of a model's id.")] = None,
    review: Literal["unreviewed", "accepted", "rejected"] | None = None,
    undelivered: Annotated[bool, typer.Option("--undelivered")] = False,
    ranges: Annotated[
        list[str] | None, typer.Option("--range", help="Such as lv_ef_percent:20:40.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="A table shows 200.")] = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    config: Config = None,
) -> None:
    """List predictions and jobs, newest first."""
    from db.audit.queries import Filter, audit_rows
    from worker.audit import export, search
    from worker.report.spreadsheet import csv_lines

    if as_json and as_csv:
        raise typer.BadParameter("choose one of --json and --csv")
    with as_usage_error():
        by = Filter(
            patient=patient,
            accession=accession,
            study_from=_date(study_from),
            study_to=_date(study_to),
            received_from=_date(received_from),
            received_to=_date(received_to),
            analysed_from=_date(since),
            analysed_to=_date(until),
            status=status,
            label=label,
            model=model,
            review=review,
            undelivered=undelivered,
            ranges=tuple(map(search.parse_range, ranges or [])),
        )
        search.check(by)
    site = site_from(config)
    if as_json or as_csv:
        rows = search.exported_rows(site, actor(), by, limit)
        sys.stdout.writelines(
            export.json_list(rows) if as_json else csv_lines(search.COLUMNS, rows)
        )
        return
    with site.database.read() as session:
        shown = audit_rows(session, by, limit=min(limit or TABLE_ROWS, MAX_TABLE_ROWS))
    search.record_search(site, "searched", actor(), by, shown)
    print_table(
        [*TABLE.values(), "Problem"],
        [
            [
                *(
                    "(erased)" if row["erased"] and key == "patient_id" else row[key]
                    for key in TABLE
                ),
                row["refusal_code"] or row["error"] or row["delivery_error"],
            ]
            for row in shown
        ],
    )
    if len(shown) == (MAX_TABLE_ROWS if limit else TABLE_ROWS):
        console.print(f"These are the newest {len(shown)}. --json and --csv give them all.")


def events(
    topic: Literal["logins", "accounts", "exports", "views", "decisions", "erasures"] | None = None,
    kind: Annotated[str | None, typer.Option(help="Such as exported or viewed.")] = None,
    by: Annotated[str | None, typer.Option("--actor", help="Who did it.")] = None,
    person: Annotated[
        str | None, typer.Option(help="What they did, and what was done to their account.")
    ] = None,
    prediction: Annotated[
        int | None,
        typer.Option(
            min=1, max=2**31 - 1, help="Only those about it, or that showed or exported it."
        ),
    ] = None,
    since: Annotated[datetime | None, _day("On or after this day, in UTC.")] = None,
    until: Annotated[datetime | None, _day("On or before this day, in UTC.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="A table shows 200.")] = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """List the audit log, newest first, with logins, searches and exports."""
    from db.audit.log import TOPICS, EventFilter
    from worker.audit.export import json_list
    from worker.audit.search import all_events, check_order
    from worker.audit.wording import sentence

    if topic and kind:
        raise typer.BadParameter("choose one of --topic and --kind")
    with as_usage_error():
        check_order("dates", _date(since), _date(until))
    chosen = EventFilter(
        kinds=TOPICS[topic] if topic else [kind] if kind else [],
        actor=by,
        person=person,
        prediction=prediction,
        since=_date(since),
        until=_date(until),
    )
    rows = all_events(site_from(config), chosen)
    if as_json:
        sys.stdout.writelines(json_list(islice(rows, limit)))
        return
    shown = list(islice(rows, limit or TABLE_ROWS))
    print_table(
        [*EVENT.values(), "Study", "What"],
        [[*(row[key] for key in EVENT), row["study_id"], sentence(row)] for row in shown],
    )
    if next(rows, None):
        console.print(f"These are the newest {len(shown)}. --json or --limit gives more.")
