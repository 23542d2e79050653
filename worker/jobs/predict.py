"""`analyse` and `correct` jobs: a prediction is made, and committed if the lease still holds."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from db.queue import jobs, outbox
from db.queue.requests import LIVE, request_of
from db.results import predictions
from db.results.standing import NO_CINE, Method, Place
from db.states import JobKind
from db.tables import Job, Study
from dicom_io.exam import Reading
from dicom_io.writing.edition import Edition
from pipeline.networks.models import Models
from pipeline.types import Refusal, Result
from worker import __version__, steps
from worker.jobs.files import JobFiles, as_written
from worker.jobs.inputs import input_of, retaken
from worker.jobs.recipe import Recipe, recipe_of
from worker.report.result import to_json, urgency
from worker.report.stored import previous_of
from worker.site import Site

NOT_STORED = (None, Place.UNCHANGED)


def predict(
    site: Site, models_of: Callable[[str | None], Models], lease: jobs.Lease, folder: Path
) -> None:
    """`models_of` gives the model with that id, or for `None` the configured one."""
    with site.database.read() as session:
        job = session.get_one(Job, lease.job_id)
        overtaken = job.generation < session.get_one(Study, job.study_id).generation
        recipe = recipe_of(session, job)
        replaces = tuple(map(as_written, outbox.reports_to_replace(session, job.study_id)))
        revision = predictions.next_revision(session, job.study_id)
    if overtaken and request_of(job) == LIVE:
        with site.database.write() as session:
            if held := jobs.held_job(session, lease):
                jobs.finish(session, held)
        return
    report, models = site.settings.report, models_of(recipe.model)
    reading = recipe.read(site.store)
    correction = recipe.correction(reading, site.store)
    analyse = partial(steps.analyse, reading, models, report, correction)
    # Of several stacks, only the images tell which one is the input.
    analysis = analyse() if reading.choices else None
    reading = steps.measured(reading, analysis) if analysis else reading
    evidence = predictions.Evidence(
        read=input_of(reading),
        inputs=_inputs(reading, recipe),
        method=Method(
            model=models.folder.id, software=__version__, settings=report.affecting_results()
        ),
        refusal_code=reading.exam.code if isinstance(reading.exam, Refusal) else None,
        retaken=retaken(site, lease.study_id) if job.kind is JobKind.ANALYSE else {},
    )
    commit = partial(
        predictions.commit, routes=site.settings.routes, hold=report.hold_until_accepted
    )
    with site.database.write() as session:
        if commit(session, lease, evidence, None) in NOT_STORED:
            return
    edition = Edition(
        software=__version__,
        model=models.folder.id,
        revision=revision,
        replaces=replaces,
        corrected=job.kind is JobKind.CORRECT,
    )
    with site.database.read() as session:
        identity = evidence.read.identity
        previous = previous_of(session, lease.study_id, identity) if identity else None
    target = steps.Target(folder=folder, edition=edition, overlays=True, previous=previous)
    result, objects = steps.write(reading, analysis or analyse(), models, report, target)
    files = JobFiles(folder, objects)
    files.announce(site, lease)
    evidence = replace(evidence, refusal_code=result.refusal.code if result.refusal else None)
    outcome = _outcome(result, reading, recipe, revision, files)
    with site.database.write() as session:
        if commit(session, lease, evidence, outcome) not in NOT_STORED:
            files.admit(site.store)


def _inputs(reading: Reading, recipe: Recipe) -> list[str]:
    """The cines, from which it can be replayed.

    A file that cannot be parsed may be any file, and a study with too many frames to read names
    no cines. Such refusals rest on every file.
    """
    used = {path.name for path in reading.used_paths}
    code = reading.exam.code if isinstance(reading.exam, Refusal) else None
    if code == "unreadable_image" or not (used or code == NO_CINE):
        return recipe.inputs
    return [sha256 for sha256 in recipe.inputs if sha256 in used]


def _outcome(
    result: Result, reading: Reading, recipe: Recipe, revision: int, files: JobFiles
) -> predictions.Outcome:
    document, source = to_json(result), reading.cine_file
    series = document.pop("series")
    scanner = (
        [source.header.text(k) for k in ("Manufacturer", "ManufacturerModelName")] if source else []
    )
    return predictions.Outcome(
        result=document,
        values={key: value for key, value in result.values.items() if value is not None},
        urgency=urgency(result),
        label=result.diagnosis.label,
        scanner=" ".join(scanner).replace("\0", "").strip()[:128],
        revision=revision,
        series=recipe.base_series or series,
        files=files.rows,
    )
