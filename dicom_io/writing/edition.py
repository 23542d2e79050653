"""What every object says about itself: whose study it is in, what made it, who has seen it."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pydicom.dataset import Dataset
from pydicom.uid import generate_uid
from pydicom.valuerep import TM

from dicom_io import MANUFACTURER
from dicom_io.reading.frames import SourceFile
from dicom_io.writing.datasets import filled
from pipeline.measurements import DISCLAIMER

FIRST_SERIES_NUMBER = 70_000
CHARACTER_SET = "ISO_IR 192"


@dataclass(frozen=True, kw_only=True)
class Signature:
    reviewer: str
    organisation: str
    accepted: bool
    at: datetime
    label: str | None = None
    """The reviewer's own choice, if it differs from the cascade's."""
    comment: str = ""


@dataclass(frozen=True, kw_only=True)
class Written:
    kind: str
    """`seg`, `sr`, `map` or `summary`."""
    name: str
    sop_class: str
    sop_uid: str
    series_uid: str
    phase: int | None = None


@dataclass(frozen=True, kw_only=True)
class Edition:
    software: str
    model: str
    revision: int = 1
    replaces: tuple[Written, ...] = ()
    review: Signature | None = None
    corrected: bool = False
    """Whether a person changed the contours or the inputs."""

    @property
    def withdrawn(self) -> bool:
        return self.review is not None and not self.review.accepted

    @property
    def state(self) -> str:
        if self.review is None:
            return "not reviewed"
        return "withdrawn" if self.withdrawn else "reviewed"

    @property
    def notice(self) -> str:
        by = f" by {self.review.reviewer}" if self.review else ""
        return f"{DISCLAIMER}. Algorithm output, {self.state}{by}."

    def new_object(self, title: str, series: int) -> dict[str, Any]:
        """Arguments for a highdicom constructor. Each object has a series of its own."""
        revision = f", rev {self.revision}" if self.revision > 1 else ""
        return {
            "series_instance_uid": generate_uid(None),
            "series_number": FIRST_SERIES_NUMBER + 1000 * (self.revision - 1) + series,
            "series_description": f"cinebeat {title}{revision} ({self.state})"[:64],
            "sop_instance_uid": generate_uid(None),
            "instance_number": 1,
            "manufacturer": MANUFACTURER,
            "manufacturer_model_name": MANUFACTURER,
            "software_versions": (self.software, f"model {self.model[:16]}"),
            "device_serial_number": "none",
            "specific_character_set": CHARACTER_SET,
        }


def _time(text: str) -> str:
    try:
        TM(text.replace(":", ""))
    except ValueError:
        return ""
    return text.replace(":", "")


def patient_and_study(instance: SourceFile) -> Dataset:
    """The source's identity, with whatever is malformed left empty. UIDs stay as they are."""
    header, identity = instance.header, instance.identity
    sex = header.text("PatientSex").upper()[:1]
    dataset = filled(
        Dataset(),
        {
            "SpecificCharacterSet": CHARACTER_SET,
            "PatientID": identity.patient_id,
            "PatientName": header.text("PatientName").replace("\\", " "),
            "PatientBirthDate": identity.birth_date,
            "PatientSex": sex if sex in ("M", "F", "O") else "",
            "StudyInstanceUID": identity.study_uid,
            "StudyID": header.text("StudyID"),
            "StudyDate": identity.study_date,
            "StudyTime": _time(header.text("StudyTime")),
            "AccessionNumber": identity.accession,
            "ReferringPhysicianName": header.text("ReferringPhysicianName").replace("\\", " "),
        },
    )
    for keyword in ("IssuerOfPatientID", "StudyDescription"):
        if text := header.text(keyword):
            setattr(dataset, keyword, text)
    return dataset


def save(dataset: Dataset, folder: Path, kind: str, name: str, phase: int | None = None) -> Written:
    if "ImageType" in dataset:
        dataset.BodyPartExamined = "HEART"
    dataset.save_as(folder / name, enforce_file_format=True)
    return Written(
        kind=kind,
        name=name,
        sop_class=str(dataset.SOPClassUID),
        sop_uid=str(dataset.SOPInstanceUID),
        series_uid=str(dataset.SeriesInstanceUID),
        phase=phase,
    )
