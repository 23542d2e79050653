"""Opens one file without decoding its pixels, and says whose it is."""

import hashlib
import io
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

import pydicom
from pydicom.dataset import Dataset
from pydicom.filereader import read_dataset, read_file_meta_info
from pydicom.uid import (
    DeflatedExplicitVRLittleEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
)

from dicom_io import MANUFACTURER
from dicom_io.reading.header import Header

MAX_INFLATED_BYTES = 1 << 30
DEFER_BYTES = 2048
SMALL_FILE_BYTES = 1 << 20
PREAMBLE = 128
META_START = PREAMBLE + 16
"""After "DICM" and the element that gives the length of the meta group."""
STUDY_UID_TAG = 0x0020000D
BARE_STARTS = (b"\x08\x00", b"\x02\x00")


def looks_like_dicom(path: Path) -> bool:
    """Older archives store datasets with no preamble."""
    with path.open("rb") as file:
        start = file.read(PREAMBLE + 4)
    return start[PREAMBLE:] == b"DICM" or start[:2] in BARE_STARTS


def _check_inflation(path: Path) -> None:
    """pydicom inflates a whole file at once, however large it becomes."""
    meta = read_file_meta_info(path)
    with path.open("rb") as file:
        file.seek(META_START + meta.FileMetaInformationGroupLength)
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while chunk := file.read(1 << 14):
            size += len(inflater.decompress(chunk))
            if size > MAX_INFLATED_BYTES:
                raise ValueError("the file inflates past the limit")


def _may_be_deflated(start: bytes) -> bool:
    return DeflatedExplicitVRLittleEndian.encode() in start[: 1 << 16]


def read_start(data: bytes, path: Path) -> Header:
    """Enough of the file `data`, saved at `path`, to say whose it is.

    Nearly every file is little endian after a meta group of the stated length, and is read
    directly: pydicom would spend longer on that group than on the elements that are wanted.
    """
    meta_end = META_START + int.from_bytes(data[META_START - 4 : META_START], "little")
    little_endian = data[meta_end : meta_end + 2] == BARE_STARTS[0]
    if data[PREAMBLE : PREAMBLE + 4] == b"DICM" and little_endian and not _may_be_deflated(data):
        file, implicit = (
            io.BytesIO(data),
            not re.fullmatch(b"[A-Z]{2}", data[meta_end + 4 : meta_end + 6]),
        )
        file.seek(meta_end)
        start = read_dataset(
            file, implicit, True, stop_when=lambda tag, *_: int(tag) > STUDY_UID_TAG
        )
        if STUDY_UID_TAG in start:
            return Header(start)
    return Header(open_dataset(path))


def open_dataset(path: Path) -> Dataset:
    """Large values stay on disk until they are used."""
    with path.open("rb") as file:
        start = file.read(SMALL_FILE_BYTES)
    deflated = _may_be_deflated(start)
    if deflated:
        _check_inflation(path)
    if deflated or len(start) == SMALL_FILE_BYTES:
        dataset = pydicom.dcmread(path, defer_size=DEFER_BYTES, force=True)
    else:  # from memory, which spares pydicom a system call for each element
        dataset = pydicom.dcmread(io.BytesIO(start), defer_size=DEFER_BYTES, force=True)
        dataset.filename, dataset.fileobj_type, dataset.buffer = str(path), open, None
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        syntax = ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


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
