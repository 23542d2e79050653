"""`cinebeat audit`."""

import sys
from datetime import date, datetime
from itertools import islice
from typing import Annotated, Any, Literal

import typer

from worker.cli.common import Config, actor, site_from
from worker.cli.terminal import Failure, console, plain, print_table, show_result

app = typer.Typer(no_args_is_help=True, help="Ask what was said, when, and why.")

Id = Annotated[int, typer.Argument(metavar="ID", min=1, max=2**31 - 1)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
TABLE_ROWS, MAX_TABLE_ROWS = 200, 10_000
TABLE = {
    "id": "ID",
    "created_at": "Received (UTC)",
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


@app.command("list")
def list_predictions(
    patient: Annotated[str | None, typer.Option(help="An id, or the start of a name.")] = None,
    accession: str | None = None,
    study_from: Annotated[datetime | None, _day("The earliest study date.")] = None,
    study_to: Annotated[datetime | None, _day("The latest study date.")] = None,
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
    try:
        limits = tuple(map(search.parse_range, ranges or []))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    by = Filter(
        patient=patient,
        accession=accession,
        study_from=_date(study_from),
        study_to=_date(study_to),
        analysed_from=_date(since),
        analysed_to=_date(until),
        status=status,
        label=label,
        model=model,
        review=review,
        undelivered=undelivered,
        ranges=limits,
    )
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
                *(row[key] for key in TABLE),
                row["refusal_code"] or row["error"] or row["delivery_error"],
            ]
            for row in shown
        ],
    )
    if len(shown) == (MAX_TABLE_ROWS if limit else TABLE_ROWS):
        console.print(f"These are the newest {len(shown)}. --json and --csv give them all.")


def _show_prediction(prediction: dict[str, Any], status: str) -> None:
    from worker.report.result import from_json

    provenance = prediction["result"]["provenance"]
    state = "current" if prediction["is_current"] else status
    state += f", moved to study {prediction['moved_to']}" if prediction["moved_to"] else ""
    corrects = f", correcting {prediction['corrects']}" if prediction["corrects"] else ""
    console.print(
        f"\nPrediction {prediction['id']}: revision {prediction['revision']}{corrects}, {state}, "
        f"{prediction['review_state']}, {plain(prediction['created_at'])} UTC",
        style="bold underline",
    )
    console.print(
        f"Software {prediction['software']}, model {prediction['model']}, on "
        f"{provenance['device']} in {provenance['precision']}, "
        f"from {len(prediction['inputs'])} files."
    )
    show_result(from_json(prediction["result"]))
    console.print()
    series = [(s["number"], s["description"], s["used"], s["reason"]) for s in prediction["series"]]
    print_table(["Series", "Description", "Used", "Why"], series)
    outputs = [(o["name"], o["sop_uid"], o["sha256"]) for o in prediction["outputs"]]
    print_table(["File", "SOP instance UID", "SHA-256"], outputs)
    for review in prediction["reviews"]:
        verdict = (
            "Accepted" if review["accepted"] else "Dismissed" if review["dismissal"] else "Rejected"
        )
        label = f" as {review['label']}" if review["label"] else ""
        console.print(plain(f"{verdict}{label} by {review['reviewer']}. {review['comment']}"))


@app.command()
def show(job_id: Id, as_json: AsJson = False, config: Config = None) -> None:
    """Tell the whole history of the study that ID belongs to."""
    from db import chain
    from db.audit.history import study_history
    from db.audit.worklist import other_identities
    from worker.audit.export import to_json

    site = site_from(config)
    with site.database.read() as session:
        history = study_history(session, job_id)
    if history is None:
        raise Failure(f"There is no prediction or job {job_id}. `cinebeat audit list` has the ids.")
    study = history["study"]
    with site.database.write() as session:
        chain.append(session, "viewed", actor(), study["id"], prediction=job_id)
    if as_json:
        print(to_json(history, indent=1))
        return
    who = ", ".join(f"{key} {plain(study[key])}" for key in chain.IDENTITY if study[key])
    console.print(f"Study {study['id']}: {who or 'erased'}; {len(history['instances'])} instances.")
    for conflict in history["conflicts"]:
        console.print(conflict["message"], style="red")
    for other in other_identities(study, study):
        named = ", ".join(f"{key} {plain(value)}" for key, value in other.items() if value)
        console.print(f"Objects of this study also arrived with {named}.", style="red")
    statuses = {job["id"]: job["status"] for job in history["jobs"]}
    for prediction in history["predictions"]:
        _show_prediction(prediction, statuses[prediction["id"]])
    for title, keys in {
        "jobs": ("id", "kind", "status", "attempt", "error"),
        "deliveries": ("output_id", "destination", "state", "attempt", "error"),
        "events": ("id", "at", "actor", "kind"),
    }.items():
        console.print(f"\n{title.capitalize()}", style="bold")
        print_table(keys, [[row[key] for key in keys] for row in history[title]])


@app.command()
def events(
    kind: Annotated[str | None, typer.Option(help="Such as exported or viewed.")] = None,
    by: Annotated[str | None, typer.Option("--actor", help="Who did it.")] = None,
    prediction: Annotated[
        int | None, typer.Option(help="Only those about it, or that showed or exported it.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="A table shows 200.")] = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """List the audit log, newest first, with logins, searches and exports."""
    from db.audit.log import EventFilter
    from worker.audit.export import json_list
    from worker.audit.search import all_events

    chosen = EventFilter(kinds=[kind] if kind else [], actor=by, prediction=prediction)
    rows = all_events(site_from(config), chosen)
    if as_json:
        sys.stdout.writelines(json_list(islice(rows, limit)))
        return
    keys = "id", "at", "actor", "kind", "study_id"
    print_table(keys, [[row[key] for key in keys] for row in islice(rows, limit or TABLE_ROWS)])


@app.command()
def verify(
    head: Annotated[str | None, typer.Option(help="A head that was saved elsewhere.")] = None,
    config: Config = None,
) -> None:
    """Find any prediction, review, event or file that was altered or removed."""
    from db import chain
    from worker.audit.verify import problems

    site, found = site_from(config), 0
    for problem in problems(site, head):
        console.print(problem, style="red")
        found += 1
    if found:
        raise Failure(f"{found} problem(s).")
    with site.database.read() as session:
        reached = chain.head(session)
    if reached.startswith("0:"):
        raise Failure("The audit log is empty. Check --config and CINEBEAT_DATABASE_URL.")
    console.print(f"Intact. The chain's head is {reached}")


@app.command()
def replay(prediction_id: Id, config: Config = None) -> None:
    """Make a prediction again from its stored inputs and model, and report any difference."""
    from worker.audit.replay import replay as run_again

    differences, changes = run_again(site_from(config), prediction_id, actor())
    for line in (*changes, *differences):
        console.print(line)
    if differences:
        raise Failure(f"{len(differences)} difference(s).")
    console.print("The replay gives the same result.")


@app.command()
def stats(
    by: Literal["month", "scanner", "model"] = "month",
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Agreement with reviewers, size of corrections, refusal rate and turnaround."""
    from db.audit.statistics import statistics
    from worker.audit.export import to_json

    with site_from(config).database.read() as session:
        rows = statistics(session, by)
    if as_json:
        print(to_json(rows, indent=1))
    elif rows:
        print_table([key.replace("_", " ") for key in rows[0]], [row.values() for row in rows])
