"""`analyse` and `correct` jobs: a prediction is made, and committed if the lease still holds."""

from pathlib import Path

from db import jobs, outbox, predictions
from db.tables import Job, Study
from dicom_io.writing.edition import Edition
from pipeline.models import Models
from worker import __version__
from worker.jobs.files import JobFiles, as_written
from worker.jobs.recipe import Recipe, recipe_of
from worker.overlays import write_overlays
from worker.result import urgency, values_of
from worker.site import Site
from worker.study import Run


def predict(site: Site, models: Models, lease: jobs.Lease, folder: Path) -> None:
    with site.database.read() as session:
        job = session.get_one(Job, lease.job_id)
        overtaken = job.generation < session.get_one(Study, job.study_id).generation
        recipe = recipe_of(session, job)
        replaces = outbox.reports_to_replace(session, job.study_id)
        edition = Edition(
            software=__version__,
            model=models.folder.id,
            revision=predictions.next_revision(session, job.study_id),
            replaces=tuple(map(as_written, replaces)),
            corrected=job.kind == "correct",
        )
    if job.kind == "analyse" and overtaken and not job.request:
        return _finish(site, lease, None)
    run = Run(models, site.settings.report, edition)
    recipe.read(run, site.store)
    selection, used = run.selection(), [path.name for path in run.study.used_paths]
    with site.database.read() as session:
        unchanged = predictions.adds_nothing(session, job, selection, edition.model)
    if unchanged:
        return _finish(site, lease, used)
    recipe.measure(run, site.store)
    run.write(folder)
    if run.assembled and run.analysis:
        with run.stopwatch.stage("overlays"):
            write_overlays(run.assembled.cine, run.analysis, folder)
    files = JobFiles(folder, run.objects)
    files.announce(site, lease)
    outcome = _outcome(run, recipe, selection, used, files)
    hold = site.settings.report.hold_until_accepted
    with site.database.write() as session:
        held = jobs.held_job(session, lease)
        if held and predictions.commit_prediction(
            session, held, outcome, site.settings.routes, hold=hold
        ):
            files.admit(site.store)
    return None


def _finish(site: Site, lease: jobs.Lease, used: list[str] | None) -> None:
    """`used` are the files that give the current result again; `None` if a newer job is due."""
    hold = site.settings.report.hold_until_accepted
    with site.database.write() as session:
        job = jobs.held_job(session, lease)
        if job and used is None:
            jobs.finish(session, job)
        elif job and used is not None:
            predictions.keep_current(session, job, used, site.settings.routes, hold=hold)


def _outcome(
    run: Run, recipe: Recipe, selection: str, used: list[str], files: JobFiles
) -> predictions.Outcome:
    result = run.result()
    series, source = result.pop("series"), run.study.cine_instance
    scanner = (
        [source.header.text(k) for k in ("Manufacturer", "ManufacturerModelName")] if source else []
    )
    # A result is replayed from its stack alone; a refusal may rest on any file of the study.
    kept = set(used) if run.assembled or source is None else set(recipe.inputs)
    inputs = [sha256 for sha256 in recipe.inputs if sha256 in kept]
    return predictions.Outcome(
        result=result,
        values={key: value for key, value in values_of(result).items() if value is not None},
        urgency=urgency(result),
        label=result["diagnosis"]["label"],
        refusal_code=run.refusal.code if run.refusal else None,
        model=run.edition.model,
        software=__version__,
        scanner=" ".join(scanner).replace("\0", "").strip()[:128],
        selection=selection,
        revision=run.edition.revision,
        settings=run.report.affecting_results(),
        inputs=inputs,
        series=recipe.base_series or series,
        files=files.rows,
    )
