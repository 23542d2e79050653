"""An IHE IOCM rejection note, on which an archive hides the objects that it lists."""

from collections.abc import Sequence
from pathlib import Path

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes

from dicom_io.reading.frames import SourceFile
from dicom_io.tolerance import tolerant
from dicom_io.writing.datasets import filled
from dicom_io.writing.edition import Edition, Written, patient_and_study, save

SERIES = 999
DOCUMENTS = ("sr", "pdf")
"""The kinds that are not images."""


def _reference(source: SourceFile, written: Written) -> Dataset:
    values = {
        "SeriesInstanceUID": written.series_uid,
        "SOPClassUID": written.sop_class,
        "SOPInstanceUID": written.sop_uid,
    }
    # highdicom lists whatever has a size as an image.
    size = {} if written.kind in DOCUMENTS else {"Rows": 1, "Columns": 1}
    return filled(patient_and_study(source), {**values, **size})


@tolerant()
def write_rejection(
    source: SourceFile,
    objects: Sequence[Written],
    edition: Edition,
    folder: Path,
    *,
    patient_safety: bool,
) -> Written:
    """An archive may still show what was rejected for quality, but never for patient safety."""
    titles = codes.DCM.RejectedForQualityReasons, codes.DCM.RejectedForPatientSafetyReasons
    references = [_reference(source, written) for written in objects]
    note = hd.ko.KeyObjectSelectionDocument(
        evidence=references,
        content=hd.ko.KeyObjectSelection(titles[patient_safety], references),
        **edition.new_object("rejection note", SERIES),
    )
    return save(note, folder, "rejection", "rejection.dcm")
