"""The rejection note that goes with a withdrawal."""

from pathlib import Path

from db.queue import outbox, rejections
from db.tables import Prediction
from dicom_io.reading.frames import SourceFile
from dicom_io.writing.edition import Edition, Written
from dicom_io.writing.rejection import write_rejection
from worker.jobs.files import as_written
from worker.site import Site


def notes(
    site: Site, prediction: Prediction, source: SourceFile | None, edition: Edition, folder: Path
) -> list[Written]:
    """One, or none if no destination that asks for them holds anything that is withdrawn."""
    asking = [each for each in site.settings.destinations if each.rejection_notes]
    if not (asking and source and edition.withdrawn):
        return []
    with site.database.read() as session:
        held = outbox.to_reject(session, prediction.study_id)
        unsafe = prediction.moved_to or rejections.doubt_the_patient(session, prediction.study_id)
    objects = [as_written(o) for o in held if any(o.kind in each.objects for each in asking)]
    if not objects:
        return []
    return [write_rejection(source, objects, edition, folder, patient_safety=bool(unsafe))]
