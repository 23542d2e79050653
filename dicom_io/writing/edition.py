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
from dicom_io.writing.datasets import CHARACTER_SET, filled
from pipeline.measurements import DISCLAIMER
from pipeline.types import Subject

FIRST_SERIES_NUMBER = 70_000


@dataclass(frozen=True, kw_only=True)
class Signature:
    reviewer: str
    organisation: str
    accepted: bool
    at: datetime
    label: str | None = None
    """The reviewer's own choice, if it differs from the cascade's."""
    comment: str = ""
    impression: str | None = None
    """The reviewer's own text, in place of the result's."""
    wall_motion: tuple[str | None, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class Written:
    kind: str
    """What a destination's `objects` setting calls it."""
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

    def described(self, title: str) -> str:
        """A series' description. A long title gives way, so that the state always shows."""
        revision = f", rev {self.revision}" if self.revision > 1 else ""
        ending = f"{revision} ({self.state})"
        return f"cinebeat {title}"[: 64 - len(ending)] + ending

    def new_object(self, title: str, series: int) -> dict[str, Any]:
        """Arguments for a highdicom constructor. Each object has a series of its own."""
        return {
            "series_instance_uid": generate_uid(None),
            "series_number": FIRST_SERIES_NUMBER + 1000 * (self.revision - 1) + series,
            "series_description": self.described(title),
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


def body_of(subject: Subject) -> dict[str, str]:
    """The age and size that the values were judged by, as attributes of the study."""
    age, height_cm, weight_kg = subject.age_years, subject.height_cm, subject.weight_kg
    known = {
        "PatientAge": age and (f"{int(age):03}Y" if age >= 2 else f"{int(12 * age):03}M"),
        "PatientSize": height_cm and f"{height_cm / 100:g}",
        "PatientWeight": weight_kg and f"{weight_kg:g}",
    }
    return {keyword: value for keyword, value in known.items() if value}


def rename(dataset: Dataset, description: str) -> None:
    """Makes it a new instance, in a series of its own."""
    dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = generate_uid(None)
    dataset.SeriesInstanceUID, dataset.SeriesDescription = generate_uid(None), description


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
