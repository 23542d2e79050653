"""`review` and `notice` jobs: new reports on a prediction whose numbers stay as they are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from db.queue import jobs, outbox
from db.queue.requests import ReportDecision, ReportRefusal, request_of
from db.queue.studies import identity_of, storable
from db.results import reports
from db.tables import Document, Job, Output, Prediction, Review, Study
from dicom_io.reading.files import is_own
from dicom_io.reading.frames import SourceFile, read_instance
from dicom_io.reading.header import DAMAGED, raise_if_failure
from dicom_io.selection.assemble import DicomExam
from dicom_io.writing.edition import Written
from dicom_io.writing.images import write_again, write_summary
from dicom_io.writing.report import write_notice
from pipeline.stopwatch import Stopwatch
from pipeline.types import Analysis, Refusal
from worker import steps
from worker.jobs import rejection
from worker.jobs.files import JobFiles, as_written
from worker.jobs.recipe import overlays_hash, recipe_of
from worker.report import objects
from worker.report.objects import Target
from worker.report.overlays import Overlays
from worker.report.result import from_json
from worker.report.slices import Slices
from worker.report.stored import edition_of, previous_of
from worker.report.summary.layout import withdrawal
from worker.settings.report import Report
from worker.site import Site

IMAGES = ("seg", "slice_seg", "map", "movie")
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
        previous = previous_of(session, job.study_id, identity)
        owed = _owed(session, job.study_id, outputs, site.settings.routes)
    report = site.settings.report
    edition = edition_of(prediction, review, report.organisation)
    edition = replace(edition, replaces=tuple(map(as_written, replaces)))
    target = Target(folder=folder, edition=edition, previous=previous)
    if review and review.accepted and overlays:
        result = from_json(document.result)
        exam = steps.measured(recipe.read(site.store), result).exam
        if not isinstance(exam, DicomExam):
            raise FileNotFoundError("the images of the accepted result no longer make a cine")
        analysis = Overlays(site.store.intact_path(overlays)).analysis(result)
        written = _signed(site, exam, analysis, outputs, owed, target)
    else:
        hashes = [*reversed(document.inputs), *own_reports]
        why = WITHDRAWN if review else Refusal(**document.result["refusal"])
        source = _source(site, hashes, identity)
        written = _without_numbers(source, why, report, target)
        written += rejection.notes(site, prediction, source, edition, folder)
    files = JobFiles(folder, written)
    files.announce(site, lease)
    with site.database.write() as session:
        held = jobs.held_job(session, lease)
        if held and reports.commit_report(
            session, held, prediction.id, review_id, files.rows, site.settings.routes
        ):
            files.admit(site.store)


def _owed(
    session: Session, study_id: int, outputs: Sequence[Output], routes: outbox.Routes
) -> set[int]:
    """The outputs that an acceptance will send, because some destination lacks or hides them.

    An archive never shows a rejected UID again.
    """
    owed = outbox.maybe_rejected(session, study_id)
    for destination, kinds in routes.items():
        has = outbox.sent_to(session, study_id, destination)
        owed |= {output.id for output in outputs if output.kind in kinds} - has
    return owed


def _signed(
    site: Site,
    exam: DicomExam,
    analysis: Analysis,
    outputs: Sequence[Output],
    owed: set[int],
    target: Target,
) -> list[Written]:
    """The reports, and those images which would otherwise go out as "not reviewed"."""
    watch, slices = Stopwatch(), Slices.of_cine(exam.short_axis, analysis)
    images = [output for output in outputs if output.kind in IMAGES]
    again = {
        each.id: write_again(
            site.store.intact_path(each.sha256), as_written(each), target.edition, target.folder
        )
        for each in images
        if each.id in owed
    }
    written = list(again.values())
    if not any(each.kind == "movie" for each in images):
        segs = {o.phase: site.store.intact_path(o.sha256) for o in images if o.kind == "seg"}
        written += objects.write_for_viewers(exam, analysis, slices, segs, target, watch)
    cited = [again.get(o.id) or as_written(o) for o in images if o.kind in ("seg", "map")]
    report = site.settings.report
    return written + objects.write_reports(exam, analysis, slices, cited, report, target, watch)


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
    source: SourceFile | None, why: Refusal, report: Report, target: Target
) -> list[Written]:
    if source is None:
        return []
    edition, folder = target.edition, target.folder
    notice = write_notice(source, why, edition, folder)
    if not edition.withdrawn:
        return [notice]
    picture = withdrawal(edition)
    picture.save(folder / objects.SUMMARY)
    capture = write_summary(source, np.asarray(picture), edition, folder)
    return [capture, *objects.write_withdrawn_pdf(source, why.message, report, target), notice]
