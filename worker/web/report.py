"""A result's report, as a PDF."""

from fastapi import APIRouter, HTTPException, Response
from sqlalchemy import select

from db.queue import outbox
from db.queue.studies import storable
from db.states import JobStatus, ReviewState
from db.tables import Document, Job, Prediction, Review
from dicom_io.reading.files import open_dataset
from dicom_io.reading.header import Header
from dicom_io.writing.documents import DOCUMENT, read_document
from worker.report import overlays
from worker.report.particulars import particulars_of
from worker.report.pdf import document
from worker.report.result import from_json
from worker.report.slices import Slices
from worker.report.stored import edition_of, previous_of
from worker.site import Site
from worker.web.access import CurrentSite, Id, Viewer
from worker.web.files import opened, stored_file

router = APIRouter(prefix="/results/{job_id}", include_in_schema=False)


def _stamp(prediction: Prediction, job: Job) -> str | None:
    if prediction.moved_to is not None:
        return "WITHDRAWN. These images have moved to another patient. Do not use this report."
    if prediction.review_state is ReviewState.REJECTED:
        return "WITHDRAWN. A reviewer rejected this result. Do not use this report."
    if job.status is JobStatus.PROPOSED:
        return "PROPOSED. This revision waits for a reviewer, and is not the study's report."
    if not prediction.is_current:
        return "SUPERSEDED. Another revision has taken its place. Do not use this report."
    return None


def _drawn(
    site: Site, actor: str, prediction: Prediction, review: Review | None, stamp: str | None
) -> bytes:
    """From what a result keeps for good, so it needs none of the study's own files."""
    kept = overlays.Overlays(opened(site, actor, "exported", prediction.id, overlays.NAME))
    own = (stored_file(site, prediction.id, name) for name in ("report.dcm", "summary.dcm"))
    if (named := next(filter(None, own), None)) is None:
        raise HTTPException(404, "This result has no report, or it has been erased.")
    about = particulars_of(Header(open_dataset(named[0])), kept.subject, prediction.scanner)
    with site.database.read() as session:
        analysis = kept.analysis(from_json(session.get_one(Document, prediction.id).result))
        previous = previous_of(session, prediction.study_id, storable(vars(about.identity)))
    if review and stamp:
        previous = None  # Today's last study need not be the one that the reviewer saw.
    context = document.Context(
        about=about,
        edition=edition_of(prediction, review, site.settings.report.organisation),
        organisation=site.settings.report.letterhead,
        previous=previous,
        stamp=stamp,
    )
    return document.report(analysis.result, Slices.of_overlays(kept, analysis), context)


@router.get("/report.pdf")
def pdf(site: CurrentSite, login: Viewer, job_id: Id) -> Response:
    """The very PDF that the PACS gets, while that stands. Otherwise it is drawn now."""
    with site.database.read() as session:
        if (prediction := session.get(Prediction, job_id)) is None:
            raise HTTPException(404, "There is no such result.")
        stamp = _stamp(prediction, session.get_one(Job, job_id))
        decisions = select(Review).where(Review.prediction_id == job_id, ~Review.dismissal)
        review = session.scalar(decisions.order_by(Review.id.desc()).limit(1))
        stands = not stamp and any(
            output.name == DOCUMENT
            and session.get_one(Job, output.job_id).request.get("review") == (review and review.id)
            for output in outbox.latest_outputs(session, job_id)
        )
    if stands:
        body = read_document(opened(site, login.name, "exported", job_id, DOCUMENT))
    else:
        body = _drawn(site, login.name, prediction, review, stamp)
    name = {"Content-Disposition": f'attachment; filename="cinebeat-{job_id}.pdf"'}
    return Response(body, media_type="application/pdf", headers=name)
