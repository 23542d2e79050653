"""Whom and what a report is about, as its PDF names them."""

from dataclasses import dataclass

from dicom_io.reading.files import Identity, read_identity
from dicom_io.reading.header import Header
from pipeline.types import Subject


@dataclass(frozen=True, kw_only=True)
class Particulars:
    identity: Identity | None = None
    """`None` for a cine that came without a DICOM header."""
    subject: Subject
    description: str = ""
    referrer: str = ""
    scanner: str = ""


def scanner_of(header: Header) -> str:
    """Some older scanners give their field strength in gauss."""
    name = f"{header.text('Manufacturer')} {header.text('ManufacturerModelName')}".strip()
    if not (field := header.number("MagneticFieldStrength")):
        return name
    return f"{name}, {field / 10_000 if field > 100 else field:.2g} T".removeprefix(", ")


def particulars_of(header: Header, subject: Subject, scanner: str) -> Particulars:
    return Particulars(
        identity=read_identity(header),
        subject=subject,
        description=header.text("StudyDescription"),
        referrer=header.text("ReferringPhysicianName"),
        scanner=scanner,
    )
