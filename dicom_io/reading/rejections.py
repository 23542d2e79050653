"""IHE IOCM rejection notes: Key Object Selection documents that take instances out of use."""

from dataclasses import dataclass
from pathlib import Path

from pydicom.uid import KeyObjectSelectionDocumentStorage

from dicom_io.reading.elements import parsing
from dicom_io.reading.header import Header, as_uid, tags_of
from dicom_io.tolerance import tolerant

QUALITY, PATIENT_SAFETY, WRONG_WORKLIST_ENTRY = "113001", "113037", "113038"
RETENTION_EXPIRED = "113039"
"""The archive no longer keeps them. Nothing is wrong with them."""
REASONS = {
    QUALITY: "rejected by the PACS for quality reasons",
    PATIENT_SAFETY: "rejected by the PACS for patient safety reasons",
    WRONG_WORKLIST_ENTRY: "rejected by the PACS for an incorrect worklist entry",
}
TITLE, REFERENCE = tags_of("ConceptNameCodeSequence", "ReferencedSOPInstanceUID")
EVIDENCE, CONTENT = tags_of("CurrentRequestedProcedureEvidenceSequence", "ContentSequence")
"""The two lists of a note. Other sequences, between them, refer to other objects."""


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
    with parsing(path) as parser:
        titles = parser.read_whole(last=TITLE).get("ConceptNameCodeSequence")
        if not titles or (title := Header(titles[0])).text("CodingSchemeDesignator") != "DCM":
            return None
        if (code := title.text("CodeValue")) not in REASONS:
            return RejectionNote(code, frozenset()) if code == RETENTION_EXPIRED else None
        uids, section = set(), 0
        for tag, value in parser.walk():
            section = tag if EVIDENCE <= tag <= CONTENT else section
            if tag == REFERENCE and section in (EVIDENCE, CONTENT):
                uids.add(as_uid(value.decode("latin-1")))
    return RejectionNote(code, frozenset(uids - {""}))
