"""Commands for whoever runs the service."""

from pathlib import Path
from typing import Annotated

import typer

from worker import __version__
from worker.cli import outbox, pull
from worker.cli.common import Config, actor, settings_from, site_from
from worker.cli.terminal import Failure, console

app = typer.Typer()
app.add_typer(outbox.app, name="outbox")
app.add_typer(pull.app)

Deliver = Annotated[bool, typer.Option("--deliver", help="Send the results to the destinations.")]
ReplaceReviewed = Annotated[
    bool, typer.Option("--replace-reviewed", help="Displace reviewed and corrected results too.")
]


@app.command()
def doctor(config: Config = None) -> None:
    """Check the configuration, database, broker, device, weights, disk, outbox and archives."""
    from worker.service.doctor import checks

    failures = 0
    for check in checks(settings_from(config)):
        mark, style = ("ok  ", "green") if check.passed else ("FAIL", "red")
        console.print(f"{mark} {check.name}: {check.text}", style=style)
        failures += not check.passed
    raise typer.Exit(min(failures, 1))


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
    from db.results.reports import resend as post_again

    site = site_from(config)
    routes = site.settings.routes
    if not any(to in (None, name) for name in routes):
        raise Failure("No such destination is configured.")
    with site.database.write() as session:
        hold = site.settings.report.hold_until_accepted
        count = post_again(session, prediction_id, routes, actor(), hold=hold, only=to)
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
    """Analyse studies again whose result is of another model, software or ranges."""
    from db.queue import jobs
    from db.queue.requests import Batch
    from db.results import reanalysis
    from db.results.standing import Method
    from pipeline.networks.model_folder import ModelFolder

    site, request = site_from(config), Batch(deliver=deliver, replace_reviewed=replace_reviewed)
    model, report = ModelFolder(site.settings.model_dir).id, site.settings.report
    method = Method(model=model, software=__version__, settings=report.affecting_results())
    with site.database.scan() as session:
        study_ids = reanalysis.candidates(session, job_ids)
        hold = report.hold_until_accepted
        due = [
            n for n in study_ids if reanalysis.would_change(session, n, method, request, hold=hold)
        ]
    for study_id in due:
        with site.database.write() as session:
            jobs.reanalyse(session, study_id, request, actor())
    console.print(f"{len(due)} studies are queued, behind live studies.")
    if left := len(study_ids) - len(due):
        console.print(f"{left} are up to date, or their images have expired or moved.")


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
