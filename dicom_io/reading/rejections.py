"""IHE IOCM rejection notes: Key Object Selection documents that take instances out of use."""

from dataclasses import dataclass
from pathlib import Path

from pydicom.uid import KeyObjectSelectionDocumentStorage

from dicom_io.reading.files import open_dataset
from dicom_io.reading.header import Header
from dicom_io.tolerance import tolerant

QUALITY, PATIENT_SAFETY, WRONG_WORKLIST_ENTRY = "113001", "113037", "113038"
RETENTION_EXPIRED = "113039"
"""The archive no longer keeps them. Nothing is wrong with them."""
REASONS = {
    QUALITY: "rejected by the PACS for quality reasons",
    PATIENT_SAFETY: "rejected by the PACS for patient safety reasons",
    WRONG_WORKLIST_ENTRY: "rejected by the PACS for an incorrect worklist entry",
}


@dataclass(frozen=True)
class RejectionNote:
    code: str
    sop_uids: frozenset[str]
    """Those that are not to be used."""


@tolerant()
def note_in(path: Path, header: Header) -> RejectionNote | None:
    """`None` for any other object, such as a selection of key images.

    A document that is damaged or too large raises, because it may be a note.
    """
    if header.uid("SOPClassUID") != KeyObjectSelectionDocumentStorage:
        return None
    document = open_dataset(path)
    titles = document.get("ConceptNameCodeSequence")
    if not titles or (title := Header(titles[0])).text("CodingSchemeDesignator") != "DCM":
        return None
    if (code := title.text("CodeValue")) not in REASONS:
        return RejectionNote(code, frozenset()) if code == RETENTION_EXPIRED else None
    studies = document.get("CurrentRequestedProcedureEvidenceSequence") or ()
    series = [each for study in studies for each in study.get("ReferencedSeriesSequence") or ()]
    uids = {
        Header(reference).uid("ReferencedSOPInstanceUID")
        for item in (*series, *(document.get("ContentSequence") or ()))
        for reference in item.get("ReferencedSOPSequence") or ()
    }
    return RejectionNote(code, frozenset(uids - {""}))
