"""Opens one file without decoding its pixels, and says whose it is."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from pydicom.dataset import Dataset

from dicom_io import MANUFACTURER
from dicom_io.reading.elements import parsing
from dicom_io.reading.header import Header
from dicom_io.tolerance import tolerant

PREAMBLE = 128
STUDY_UID_TAG = 0x0020000D
BARE_STARTS = (b"\x08\x00", b"\x02\x00")


def looks_like_dicom(path: Path) -> bool:
    """Older archives store datasets with no preamble."""
    with path.open("rb") as file:
        start = file.read(PREAMBLE + 4)
    return start[PREAMBLE:] == b"DICM" or start[:2] in BARE_STARTS


@tolerant()
def read_start(path: Path) -> Header:
    """Enough of a file to say whose it is: all its header, if its elements are out of order."""
    with parsing(path) as parser:
        start = parser.read_header(until=STUDY_UID_TAG)
        return start if start.text("StudyInstanceUID") else parser.read_header()


@tolerant()
def open_dataset(path: Path) -> Dataset:
    """A document with its sequences. Pixels are left out."""
    with parsing(path) as parser:
        return parser.read_whole()


def uid_from(*parts: str) -> str:
    """A stable stand-in for a UID that is missing."""
    digest = hashlib.sha256("\0".join(parts).encode(errors="replace")).digest()
    return f"2.25.{int.from_bytes(digest[:16])}"


@dataclass(frozen=True, kw_only=True)
class Identity:
    study_uid: str
    patient_id: str
    issuer: str
    patient_name: str
    birth_date: str
    study_date: str
    accession: str


def read_identity(header: Header) -> Identity:
    birth, day = (header.day(keyword) for keyword in ("PatientBirthDate", "StudyDate"))
    patient_id, name = header.text("PatientID"), header.text("PatientName").rstrip("^= ")
    accession = header.text("AccessionNumber")
    when = header.text("StudyDate"), header.text("StudyTime")
    return Identity(
        study_uid=header.uid("StudyInstanceUID") or uid_from(patient_id, name, accession, *when),
        patient_id=patient_id,
        issuer=header.text("IssuerOfPatientID"),
        patient_name=name,
        birth_date=birth.isoformat().replace("-", "") if birth else "",
        study_date=day.isoformat().replace("-", "") if day else "",
        accession=accession,
    )


def is_own(header: Header) -> bool:
    return header.text("Manufacturer") == MANUFACTURER
