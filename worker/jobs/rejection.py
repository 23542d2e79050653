"""The rejection note that goes with a withdrawal, and the objects that follow one."""

from collections.abc import Sequence
from pathlib import Path

from db.queue import outbox, rejections
from db.tables import Output, Prediction
from dicom_io.reading.frames import SourceFile
from dicom_io.writing.edition import Edition, Written
from dicom_io.writing.rejection import write_copy, write_rejection
from worker.jobs.files import as_written
from worker.site import Site

KEPT_BY_A_REVIEW = ("seg", "map", "movie")
"""The kinds that an acceptance does not write again."""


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


def renewed(
    site: Site, prediction: Prediction, outputs: Sequence[Output], folder: Path
) -> list[Written]:
    """For an acceptance after a withdrawal: an archive never shows a rejected UID again."""
    with site.database.read() as session:
        hidden = outbox.maybe_rejected(session, prediction.study_id)
    return [
        write_copy(site.store.intact_path(output.sha256), as_written(output), folder)
        for output in outputs
        if output.id in hidden and output.kind in KEPT_BY_A_REVIEW
    ]
