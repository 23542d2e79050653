"""`analyse` and `correct` jobs: a prediction is made, and committed if the lease still holds."""

from pathlib import Path

from db.queue import jobs, outbox
from db.queue.requests import LIVE, request_of
from db.results import predictions
from db.states import JobKind
from db.tables import Job, Study
from dicom_io.exam import Reading
from dicom_io.selection.assemble import DicomExam
from dicom_io.writing.edition import Edition
from pipeline.networks.models import Models
from pipeline.types import Result
from worker import __version__, steps
from worker.jobs.files import JobFiles, as_written
from worker.jobs.inputs import fingerprint_of, retaken
from worker.jobs.recipe import Recipe, recipe_of
from worker.report.result import to_json, urgency
from worker.settings import Report
from worker.site import Site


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
            corrected=job.kind == JobKind.CORRECT,
        )
    if overtaken and request_of(job) == LIVE:
        return _finish(site, lease, None)
    report, reading = site.settings.report, recipe.read(site.store)
    selection, known = fingerprint_of(reading).whole, retaken(site, lease.study_id)
    with site.database.read() as session:
        unchanged = predictions.adds_nothing(session, job, selection, edition.model, known)
    if unchanged:
        return _finish(site, lease, [path.name for path in reading.used_paths])
    analysis = steps.analyse(reading, models, report, recipe.correction(reading, site.store))
    target = steps.Target(folder=folder, edition=edition, overlays=True)
    result, objects = steps.write(reading, analysis, models, report, target)
    files = JobFiles(folder, objects)
    files.announce(site, lease)
    outcome = _outcome(result, reading, recipe, selection, edition, report, files)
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
    result: Result,
    reading: Reading,
    recipe: Recipe,
    selection: str,
    edition: Edition,
    report: Report,
    files: JobFiles,
) -> predictions.Outcome:
    document, source = to_json(result), reading.cine_file
    series = document.pop("series")
    scanner = (
        [source.header.text(k) for k in ("Manufacturer", "ManufacturerModelName")] if source else []
    )
    used = {path.name for path in reading.used_paths}
    # A result is replayed from its cines alone; a refusal may rest on any file of the study.
    kept = used if isinstance(reading.exam, DicomExam) or source is None else set(recipe.inputs)
    inputs = [sha256 for sha256 in recipe.inputs if sha256 in kept]
    return predictions.Outcome(
        result=document,
        values={key: value for key, value in result.values.items() if value is not None},
        urgency=urgency(result),
        label=result.diagnosis.label,
        refusal_code=result.refusal.code if result.refusal else None,
        model=edition.model,
        software=__version__,
        scanner=" ".join(scanner).replace("\0", "").strip()[:128],
        selection=selection,
        revision=edition.revision,
        settings=report.affecting_results(),
        inputs=inputs,
        series=recipe.base_series or series,
        files=files.rows,
    )
