"""What a job read, and what stored predictions were made from, in a form that can be compared."""

from sqlalchemy import select

from db.queue.studies import storable
from db.results.history import Input, Retaken
from db.tables import Document, Prediction
from dicom_io.exam import Reading
from dicom_io.selection import fingerprint
from dicom_io.selection.assemble import DicomExam
from pipeline.types import Refusal
from worker.jobs.recipe import Recipe
from worker.site import Site


def input_of(reading: Reading) -> Input:
    exam, source = reading.exam, reading.cine_file
    if isinstance(exam, Refusal):
        taken = fingerprint.of_refused(exam.code, (path.name for path in reading.used_paths))
    elif isinstance(exam, DicomExam):
        taken, source = fingerprint.of_exam(exam), exam.typical.instance
    else:
        raise TypeError("the service reads only DICOM")
    identity = storable(vars(source.identity)) if source else None
    return Input(fingerprint=taken.whole, slices=taken.slices, identity=identity)


def retaken(site: Site, study_id: int) -> Retaken:
    """Reads again the input of each prediction whose fingerprint is outdated, if it is kept."""
    query = select(Prediction.id, Prediction.selection, Document.inputs).join(Document)
    query = query.where(Prediction.study_id == study_id, Prediction.corrects.is_(None))
    with site.database.read() as session:
        stored = session.execute(query).all()
    return {
        number: input_of(Recipe(inputs=inputs).read(site.store))
        for number, old, inputs in stored
        if not fingerprint.is_comparable(old) and not any(map(site.store.problem, inputs))
    }
