"""Commands for whoever runs the service."""

from pathlib import Path
from typing import Annotated

import typer

from worker.cli.common import Config, actor, settings_from, site_from
from worker.cli.terminal import Failure, console, print_table

app = typer.Typer()

Deliver = Annotated[bool, typer.Option("--deliver", help="Send the results to the destinations.")]
ReplaceReviewed = Annotated[
    bool, typer.Option("--replace-reviewed", help="Displace reviewed and corrected results too.")
]


@app.command()
def doctor(config: Config = None) -> None:
    """Check the configuration, database, broker, device, weights, disk and destinations."""
    from worker.service.doctor import checks

    failures = 0
    for check in checks(settings_from(config)):
        mark, style = ("ok  ", "green") if check.passed else ("FAIL", "red")
        console.print(f"{mark} {check.name}: {check.text}", style=style)
        failures += not check.passed
    raise typer.Exit(min(failures, 1))


@app.command()
def outbox(config: Config = None) -> None:
    """Show what has not been delivered, and why."""
    from db.queue.outbox import stuck

    with site_from(config).database.read() as session:
        rows = stuck(session)
    print_table(["ID", "Destination", "Objects", "Attempts", "Since", "Last error"], rows)


@app.command()
def retry(job_id: Annotated[int, typer.Argument(metavar="ID")], config: Config = None) -> None:
    """Run a failed job again, or look at a refused study afresh."""
    from db.queue import jobs

    with site_from(config).database.write() as session:
        queued = jobs.retry(session, job_id, actor())
    console.print(f"Job {queued} is queued.")


@app.command()
def resend(
    prediction_id: Annotated[int, typer.Argument(metavar="ID")],
    to: Annotated[str | None, typer.Option(help="Only this destination's AE title.")] = None,
    config: Config = None,
) -> None:
    """Send a current result again, with the same bytes and UIDs."""
    from db.queue.outbox import resend as post_again

    site = site_from(config)
    routes = {name: kinds for name, kinds in site.settings.routes.items() if to in (None, name)}
    if not routes:
        raise Failure("No such destination is configured.")
    with site.database.write() as session:
        hold = site.settings.report.hold_until_accepted
        count = post_again(session, prediction_id, routes, actor(), hold=hold)
    console.print(f"{count} object(s) are in the outbox.")


@app.command()
def reanalyze(
    job_ids: Annotated[
        list[int] | None, typer.Argument(metavar="[ID]...", help="By default, every study.")
    ] = None,
    deliver: Deliver = False,
    replace_reviewed: ReplaceReviewed = False,
    config: Config = None,
) -> None:
    """Analyse studies that the configured model has not seen. They wait behind live studies."""
    from db.audit import queries
    from db.queue import jobs
    from db.queue.requests import Batch
    from pipeline.networks.model_folder import ModelFolder

    site = site_from(config)
    with site.database.read() as session:
        model = ModelFolder(site.settings.model_dir).id
        study_ids = queries.studies_to_reanalyse(session, model, job_ids)
    for study_id in study_ids:
        with site.database.write() as session:
            jobs.reanalyse(
                session,
                study_id,
                Batch(deliver=deliver, replace_reviewed=replace_reviewed),
                actor(),
            )
    console.print(f"{len(study_ids)} studies are queued.")


@app.command("import")
def import_archive(
    folder: Annotated[Path, typer.Argument(metavar="DIR", exists=True, file_okay=False)],
    deliver: Deliver = False,
    replace_reviewed: ReplaceReviewed = False,
    config: Config = None,
) -> None:
    """Take in an archive of DICOM files. If it is interrupted, run it again."""
    from rich.progress import Progress

    from db.queue.requests import Batch
    from worker.ingest.archive import import_files
    from worker.ingest.folders import files_under

    site, files = site_from(config), files_under(folder.absolute())
    if not files:
        raise Failure(f"{folder} holds no files.")
    with Progress() as progress:
        task = progress.add_task("Importing", total=len(files))
        request = Batch(deliver=deliver, replace_reviewed=replace_reviewed)
        counts = import_files(site, files, request, actor(), lambda: progress.advance(task))
    console.print(", ".join(f"{count} {what}" for what, count in counts.items()) + ".")
    raise typer.Exit(1 if counts["unreadable"] or counts["too large"] else 0)


@app.command()
def erase(
    patient_id: str,
    issuer: Annotated[str | None, typer.Option(help="Needed if several use this id.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    even_if_unsent: Annotated[
        bool, typer.Option("--even-if-unsent", help="Cancel decisions that the PACS still awaits.")
    ] = False,
    config: Config = None,
) -> None:
    """Erase one patient's images and identity for good. The audit chain stays valid."""
    from db.queue import studies
    from db.results import reviews

    site = site_from(config)
    with site.database.read() as session:
        found = studies.patient_studies(session, patient_id, issuer)
        if not even_if_unsent:
            reviews.check_none_is_unsent(session, [study.id for study in found])
    print_table(
        ["Name", "Born", "Study date", "Accession"],
        [(s.patient_name, s.birth_date, s.study_date, s.accession) for s in found],
    )
    if not yes:
        typer.confirm(f"Erase these {len(found)} studies? It cannot be undone", abort=True)
    for study in found:
        with site.database.write() as session:
            studies.erase(session, study.id, actor(), site.store.unlink)
    site.database.scrub()
    console.print("Erased. The PACS and your backups still hold their own copies.")
