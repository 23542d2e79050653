"""Fingerprints of what a job read, and of what stored predictions were made from."""

from sqlalchemy import select

from db.tables import Document, Prediction
from dicom_io.exam import Reading
from dicom_io.selection import fingerprint
from dicom_io.selection.assemble import DicomExam
from pipeline.types import Refusal
from worker.jobs.recipe import Recipe
from worker.site import Site


def fingerprint_of(reading: Reading) -> fingerprint.Fingerprint:
    if isinstance(reading.exam, Refusal):
        return fingerprint.of_refused(reading.exam.code, (p.name for p in reading.used_paths))
    if not isinstance(reading.exam, DicomExam):
        raise TypeError("the service reads only DICOM")
    return fingerprint.of_exam(reading.exam)


def retaken(site: Site, study_id: int) -> dict[str, str]:
    """Today's fingerprint for each outdated one of this study whose images are still kept."""
    query = select(Prediction.selection, Document.inputs).join(Document)
    query = query.where(Prediction.study_id == study_id, Prediction.corrects.is_(None))
    with site.database.read() as session:
        stored = session.execute(query).all()
    return {
        old: fingerprint_of(Recipe(inputs=inputs).read(site.store)).whole
        for old, inputs in stored
        if not fingerprint.is_comparable(old) and not any(map(site.store.problem, inputs))
    }
