"""`cinebeat audit`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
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
EVENT = {"id": "Event", "at": "When (UTC)", "actor": "Who", "kind": "Kind"}
_ATTEMPTS = {"attempt": "Attempts", "error": "Problem"}
HISTORY_TABLES = {
    "jobs": {"id": "Job", "kind": "Kind", "status": "Status", **_ATTEMPTS},
    "deliveries": {"output_id": "Object", "destination": "To", "state": "State", **_ATTEMPTS},
}


def _day(text: str) -> Any:
    return typer.Option(formats=["%Y-%m-%d"], help=text)


def _date(moment: datetime | None) -> date | None:
    return moment.date() if moment else None


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


@app.command("list")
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
    with _as_usage_error():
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
    kind, details = ("exported", {"what": "history"}) if as_json else ("viewed", {})
    with site.database.write() as session:
        chain.append(session, kind, actor(), study["id"], prediction=job_id, **details)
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
    for title, columns in HISTORY_TABLES.items():
        console.print(f"\n{title.capitalize()}", style="bold")
        print_table([*columns.values()], [[row[key] for key in columns] for row in history[title]])
    _show_story(history)


def _show_story(history: dict[str, Any]) -> None:
    from worker.audit.story import story

    told = story(history)
    for title, entries in (("What was done", told.steps), ("Exports", told.exports)):
        console.print(f"\n{title}", style="bold")
        rows: list[list[Any]] = []
        for entry in entries:
            rows.append([*(entry.event[key] for key in EVENT), entry.text])
            rows += [[*[""] * len(EVENT), f"  {line}"] for line in (*entry.notes, *entry.effect)]
        print_table([*EVENT.values(), "What"], rows)
    console.print("\nWho has seen it", style="bold")
    print_table(
        ["Who", "Opened it", "Saw it in a list", "First (UTC)", "Last (UTC)"],
        [(v.name, v.views, v.listings, v.first, v.last) for v in told.visitors],
    )


@app.command()
def compare(
    before: Annotated[int, typer.Argument(metavar="ID", min=1, max=2**31 - 1)],
    after: Annotated[int, typer.Argument(metavar="OTHER_ID", min=1, max=2**31 - 1)],
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Show how two revisions of a study differ."""
    from db import chain
    from db.audit.history import study_history
    from worker.audit import comparison
    from worker.audit.export import to_json
    from worker.report.result import from_json

    site = site_from(config)
    with site.database.read() as session:
        history = study_history(session, before)
    results = {each["id"]: each["result"] for each in history["predictions"]} if history else {}
    if not history or not {before, after} <= results.keys():
        raise Failure(f"{before} and {after} are not two results of one study.")
    with site.database.write() as session:
        study_id = history["study"]["id"]
        chain.append(session, "viewed", actor(), study_id, prediction=after, other=before)
    found = comparison.compare(from_json(results[before]), from_json(results[after]))
    if as_json:
        print(to_json(asdict(found), indent=1))
        return
    facts = {name: pair for name, pair in found.facts.items() if pair[0] != pair[1]}
    for name, pair in facts.items():
        console.print(name, style="bold")
        for number, text in zip((before, after), pair, strict=True):
            console.print(f"  {number}: {plain(text) or 'none'}")
    numbers = [each for each in (*found.values, *found.segments) if each.differs]
    if not numbers:
        console.print("Every number is the same.")
        return
    print_table(
        ["Measurement", f"Result {before}", f"Result {after}", "Change", "Unit"],
        [(each.name, each.before, each.after, each.change, each.unit) for each in numbers],
    )


@app.command()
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
    with _as_usage_error():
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


def _month(text: str) -> Any:
    return typer.Option(formats=["%Y-%m"], help=text)


@app.command()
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
    from db.audit.months import month_of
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
    with _as_usage_error():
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
