"""`review` and `notice` jobs: new reports on a prediction whose numbers stay as they are."""

from collections.abc import Mapping
from datetime import UTC
from pathlib import Path

import numpy as np
from sqlalchemy import select

from db.queue import jobs, outbox
from db.queue.requests import ReportDecision, ReportRefusal, request_of
from db.queue.studies import identity_of, storable
from db.results import reports
from db.tables import Document, Job, Output, Prediction, Review, Study
from dicom_io.reading.files import is_own
from dicom_io.reading.frames import SourceFile, read_instance
from dicom_io.reading.header import DAMAGED, raise_if_failure
from dicom_io.selection.assemble import DicomExam
from dicom_io.writing import edition as editions
from dicom_io.writing.images import write_summary
from dicom_io.writing.report import write_notice
from pipeline.stopwatch import Stopwatch
from pipeline.types import Refusal
from worker import steps
from worker.jobs import rejection
from worker.jobs.files import JobFiles, as_written
from worker.jobs.recipe import overlays_hash, recipe_of
from worker.report.objects import SUMMARY, write_reports
from worker.report.overlays import Overlays
from worker.report.result import from_json
from worker.report.summary.layout import withdrawal
from worker.settings.report import Report
from worker.site import Site

WITHDRAWN = Refusal(
    "withdrawn",
    "A reviewer rejected the result. Do not use any earlier cinebeat result in this study.",
)


def reissue(site: Site, lease: jobs.Lease, folder: Path) -> None:
    with site.database.read() as session:
        job = session.get_one(Job, lease.job_id)
        request = request_of(job)
        if not isinstance(request, ReportDecision | ReportRefusal):
            raise TypeError(f"a {job.kind} job writes no report")
        prediction = session.get_one(Prediction, request.prediction)
        document = session.get_one(Document, prediction.id)
        review_id = request.review if isinstance(request, ReportDecision) else None
        review = session.get_one(Review, review_id) if review_id else None
        replaces = outbox.reports_to_replace(session, job.study_id)
        recipe = recipe_of(session, session.get_one(Job, prediction.id))
        outputs = outbox.latest_outputs(session, prediction.id)
        earlier = select(Output.sha256).join(Prediction).where(Prediction.study_id == job.study_id)
        own_first = Output.prediction_id != prediction.id, Output.id.desc()
        own_reports = session.scalars(earlier.where(Output.kind == "sr").order_by(*own_first)).all()
        overlays = overlays_hash(session, prediction.id)
        identity = document.identity or identity_of(session.get_one(Study, job.study_id))
    edition = editions.Edition(
        software=prediction.software,
        model=prediction.model,
        revision=prediction.revision,
        replaces=tuple(map(as_written, replaces)),
        review=_signed(review, site.settings.report.organisation) if review else None,
        corrected=prediction.corrects is not None,
    )
    if review and review.accepted and overlays:
        result = from_json(document.result)
        exam = steps.measured(recipe.read(site.store), result).exam
        if not isinstance(exam, DicomExam):
            raise FileNotFoundError("the images of the accepted result no longer make a cine")
        analysis = Overlays(site.store.intact_path(overlays)).analysis(result)
        renewed = rejection.renewed(site, prediction, outputs, folder)
        latest = {each.name: each for each in (*map(as_written, outputs), *renewed)}
        images = [each for each in latest.values() if each.kind in ("seg", "map")]
        report = Report(**document.settings)
        objects = write_reports(exam, analysis, images, report, edition, folder, Stopwatch())
        objects = [*renewed, *objects]
    else:
        hashes = [*reversed(document.inputs), *own_reports]
        why = WITHDRAWN if review else Refusal(**document.result["refusal"])
        source = _source(site, hashes, identity)
        objects = _without_numbers(source, why, edition, folder)
        objects += rejection.notes(site, prediction, source, edition, folder)
    files = JobFiles(folder, objects)
    files.announce(site, lease)
    with site.database.write() as session:
        held = jobs.held_job(session, lease)
        if held and reports.commit_report(
            session, held, prediction.id, review_id, files.rows, site.settings.routes
        ):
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


def _source(site: Site, hashes: list[str], identity: Mapping[str, str]) -> SourceFile | None:
    """The first of these files that is whole, and is a report or names the patient as given."""
    for sha256 in (sha256 for sha256 in hashes if not site.store.problem(sha256)):
        try:
            source = read_instance(site.store.path(sha256))
        except DAMAGED as error:
            raise_if_failure(error)
            continue
        if is_own(source.header) or identity == storable(vars(source.identity)):
            return source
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
