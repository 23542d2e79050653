"""`cinebeat audit show` and `compare`: one study."""

from dataclasses import asdict
from typing import Annotated, Any

import typer

from worker.cli.audit.options import EVENT, AsJson, Id
from worker.cli.common import Config, actor, site_from
from worker.cli.terminal import Failure, console, plain, print_table, show_result

_ATTEMPTS = {"attempt": "Attempts", "error": "Problem"}
HISTORY_TABLES = {
    "jobs": {"id": "Job", "kind": "Kind", "status": "Status", **_ATTEMPTS},
    "deliveries": {"output_id": "Object", "destination": "To", "state": "State", **_ATTEMPTS},
}


def _show_prediction(prediction: dict[str, Any], status: str) -> None:
    from worker.audit.story import decision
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
        console.print(plain(" ".join(decision(review, prediction))))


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


def compare(
    before: Id,
    after: Annotated[int, typer.Argument(metavar="OTHER_ID", min=1, max=2**31 - 1)],
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Show how two revisions of a study differ."""
    from db import chain
    from db.audit.history import study_history
    from worker.audit import comparison
    from worker.audit.export import to_json
    from worker.audit.story import last_decision
    from worker.report.result import from_json

    site = site_from(config)
    with site.database.read() as session:
        history = study_history(session, before)
    revisions = {each["id"]: each for each in history["predictions"]} if history else {}
    if not history or not {before, after} <= revisions.keys():
        raise Failure(f"{before} and {after} are not two results of one study.")
    with site.database.write() as session:
        study_id = history["study"]["id"]
        chain.append(session, "viewed", actor(), study_id, prediction=after, other=before)
    found = comparison.compare(*(from_json(revisions[n]["result"]) for n in (before, after)))
    if as_json:
        print(to_json(asdict(found), indent=1))
        return
    decided = [" ".join(last_decision(revisions[number])) for number in (before, after)]
    facts = found.facts | {"Last decision": (decided[0], decided[1])}
    for name, pair in facts.items():
        if pair[0] == pair[1]:
            continue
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
