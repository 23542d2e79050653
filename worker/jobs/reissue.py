"""`review` and `notice` jobs: new reports on a prediction whose numbers stay as they are."""

from datetime import UTC
from pathlib import Path

import numpy as np

from db.queue import jobs, outbox
from db.results import reviews
from db.states import JobKind
from db.tables import Document, Job, Prediction, Review
from dicom_io.reading.frames import SourceFile, read_instance
from dicom_io.reading.header import DAMAGED
from dicom_io.selection.assemble import DicomExam
from dicom_io.writing import edition as editions
from dicom_io.writing.images import write_summary
from dicom_io.writing.report import write_notice
from pipeline.stopwatch import Stopwatch
from pipeline.types import Refusal
from worker.jobs.files import JobFiles, as_written
from worker.jobs.recipe import overlays_hash, recipe_of
from worker.report.objects import SUMMARY, write_reports
from worker.report.overlays import Overlays
from worker.report.result import from_json
from worker.report.summary.layout import withdrawal
from worker.settings import Report
from worker.site import Site

WITHDRAWN = Refusal(
    "withdrawn",
    "A reviewer rejected the result. Do not use any earlier cinebeat result in this study.",
)


def reissue(site: Site, lease: jobs.Lease, folder: Path) -> None:
    with site.database.read() as session:
        job = session.get_one(Job, lease.job_id)
        prediction = session.get_one(Prediction, job.request["prediction"])
        document = session.get_one(Document, prediction.id)
        review = (
            session.get_one(Review, job.request["review"]) if job.kind == JobKind.REVIEW else None
        )
        replaces = outbox.reports_to_replace(session, job.study_id)
        recipe = recipe_of(session, session.get_one(Job, prediction.id))
        outputs = outbox.latest_outputs(session, prediction.id)
        overlays = overlays_hash(session, prediction.id)
    edition = editions.Edition(
        software=prediction.software,
        model=prediction.model,
        revision=prediction.revision,
        replaces=tuple(map(as_written, replaces)),
        review=_signed(review, site.settings.report.organisation) if review else None,
        corrected=prediction.corrects is not None,
    )
    if review and review.accepted and overlays:
        exam = recipe.read(site.store).exam
        if not isinstance(exam, DicomExam):
            raise FileNotFoundError("the images of the accepted result no longer make a cine")
        analysis = Overlays(site.store.path(overlays)).analysis(from_json(document.result))
        images = [as_written(output) for output in outputs if output.kind in ("seg", "map")]
        report = Report(**document.settings)
        objects = write_reports(exam, analysis, images, report, edition, folder, Stopwatch())
    else:
        hashes = [*reversed(document.inputs), *(o.sha256 for o in outputs if o.kind == "sr")]
        why = WITHDRAWN if review else Refusal(**document.result["refusal"])
        objects = _without_numbers(_source(site, hashes), why, edition, folder)
    files = JobFiles(folder, objects)
    files.announce(site, lease)
    with site.database.write() as session:
        held = jobs.held_job(session, lease)
        if held and reviews.commit_report(session, held, files.rows, site.settings.routes):
            files.admit(site.store)


def _signed(review: Review, organisation: str) -> editions.Signature:
    return editions.Signature(
        reviewer=review.reviewer,
        organisation=organisation,
        accepted=review.accepted,
        at=review.created_at.replace(tzinfo=UTC),
        label=review.label,
        comment=review.comment,
    )


def _source(site: Site, hashes: list[str]) -> SourceFile | None:
    """The first of these files that can still be read: any of them names the study."""
    for sha256 in hashes:
        try:
            return read_instance(site.store.path(sha256))
        except DAMAGED:
            continue
    return None


def _without_numbers(
    source: SourceFile | None, why: Refusal, edition: editions.Edition, folder: Path
) -> list[editions.Written]:
    if source is None:
        return []
    objects = [write_notice(source, why, edition, folder)]
    if edition.withdrawn:
        picture = withdrawal(edition)
        picture.save(folder / SUMMARY)
        objects.insert(0, write_summary(source, np.asarray(picture), edition, folder))
    return objects
