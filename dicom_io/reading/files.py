"""Opens one file without decoding its pixels, and says whose it is."""

import hashlib
import io
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pydicom
from pydicom.dataset import Dataset
from pydicom.filereader import read_dataset, read_partial, read_preamble
from pydicom.uid import (
    DeflatedExplicitVRLittleEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
)

from dicom_io import MANUFACTURER
from dicom_io.reading.header import Header
from dicom_io.tolerance import tolerant

MAX_INFLATED_BYTES = 1 << 30
DEFER_BYTES = 2048
PREAMBLE = 128
META_GROUP = 2
STUDY_UID_TAG = 0x0020000D
BARE_STARTS = (b"\x08\x00", b"\x02\x00")


def looks_like_dicom(path: Path) -> bool:
    """Older archives store datasets with no preamble."""
    with path.open("rb") as file:
        start = file.read(PREAMBLE + 4)
    return start[PREAMBLE:] == b"DICM" or start[:2] in BARE_STARTS


class _BoundedFile(io.BufferedReader):
    """A damaged length would otherwise allocate up to 4 GiB for a read that must come up short."""

    def __init__(self, path: Path | str, mode: str = "rb") -> None:
        super().__init__(io.FileIO(str(path), mode))
        self._size = os.fstat(self.fileno()).st_size

    def read(self, size: int | None = -1) -> bytes:
        return super().read(size and min(size, self._size))


def _check_inflation(file: BinaryIO) -> None:
    """pydicom inflates a whole file at once, however large it becomes."""
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != META_GROUP)
    if meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while chunk := file.read(1 << 14):
            size += len(inflater.decompress(chunk))
            if size > MAX_INFLATED_BYTES:
                raise ValueError("the file inflates past the limit")
    file.seek(0)


@tolerant()
def read_start(path: Path) -> Header:
    """Enough of a file to say whose it is: all of it, if its elements are out of order."""
    with _BoundedFile(path) as file:
        _check_inflation(file)
        start = read_partial(file, lambda tag, *_: int(tag) > STUDY_UID_TAG, force=True)
    return Header(start if STUDY_UID_TAG in start else open_dataset(path))


@tolerant()
def open_dataset(path: Path) -> Dataset:
    """Large values stay on disk until they are used."""
    with _BoundedFile(path) as file:
        _check_inflation(file)
        dataset = pydicom.dcmread(file, defer_size=DEFER_BYTES, force=True)
    dataset.fileobj_type = _BoundedFile  # for the deferred values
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
