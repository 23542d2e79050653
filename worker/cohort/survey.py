"""Says whose images one folder holds, from the start of each file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pydicom import uid

from dicom_io.reading.files import (
    Identity,
    is_own,
    looks_like_dicom,
    open_dataset,
    read_identity,
    read_start,
)
from dicom_io.reading.frames import MULTI_FRAME
from dicom_io.reading.header import DAMAGED, Header, raise_if_failure
from pipeline.data import nifti

StudyKey = tuple[str, str, str]
"""As in the service: the StudyInstanceUID, with the PatientID and its issuer."""
LABELS_NAME = re.compile(r"(^|[._-])(gt|labels?|seg|segmentation|masks?)[._-]", re.IGNORECASE)
ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar", ".iso")


@dataclass(kw_only=True)
class Share:
    """The MR images of one study in one folder."""

    folder: Path
    identity: Identity
    details: set[tuple[str, str]] = field(default_factory=set)
    """What one visit has a single value of, such as the birth date, as pairs of name and value."""
    series: set[str] = field(default_factory=set)
    """The UID of one series for each description."""
    frames_of_reference: set[str] = field(default_factory=set)
    """Of those series. Empty text stands for none."""
    names: list[str] | None = None
    """Set only if other studies have images there. It takes in the files of no known study."""

    def files(self) -> list[Path]:
        if self.names is None:
            return files_in(self.folder)
        return [self.folder / name for name in self.names]


@dataclass(kw_only=True)
class Survey:
    folder: Path
    shares: dict[StudyKey, Share] = field(default_factory=dict)
    niftis: list[Path] = field(default_factory=list)
    """Each is a study: the folder itself, or files in it."""
    others: list[Identity | None] = field(default_factory=list)
    """Of DICOM files that are no MR images; `None` for damaged ones."""
    passed_over: list[Path] = field(default_factory=list)
    """What is not read, and yet may hold a study."""
    error: str | None = None
    """Why the folder, or a file in it, cannot be read."""


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_file())


def may_be_dicom(path: Path) -> bool:
    """An empty file is what a full disk leaves of a copy."""
    return looks_like_dicom(path) or not path.stat().st_size


def _add_niftis(found: Survey, files: list[Path]) -> None:
    """A cine of no special name is taken for a conversion of any DICOM files beside it."""
    images = (file for file in files if nifti.find_cine(file) and not file.name.startswith("."))
    named = [file for file in files if nifti.CINE_NAME.fullmatch(file.name)]
    others = [
        file
        for file in images
        if file not in named and not LABELS_NAME.search(file.name) and nifti.may_have_phases(file)
    ]
    one_patient = found.shares or nifti.find_info(found.folder)
    if len(named) < 2 and (one_patient or not others) and nifti.find_cine(found.folder):
        found.niftis, unused = [found.folder], others
    elif found.shares:
        found.niftis, unused = named, others
    else:
        found.niftis, unused = named + others, []
    found.passed_over += unused


def _details(header: Header, identity: Identity) -> Iterator[tuple[str, str]]:
    said = {key: header.text(key).upper().lstrip("0") for key in ("PatientSex", "PatientAge")}
    said |= {key: str(header.number(key) or "") for key in ("PatientSize", "PatientWeight")}
    said["StudyTime"] = header.text("StudyTime").replace(":", "")[:4]
    return ((key, value) for key, value in (vars(identity) | said).items() if value)


def _add_series(share: Share, path: Path) -> None:
    """A scanner gives each number to one series of a visit."""
    try:
        header = Header(open_dataset(path))
    except DAMAGED as error:
        raise_if_failure(error)
        return
    share.series.add(series := header.uid("SeriesInstanceUID"))
    share.frames_of_reference.add(header.uid("FrameOfReferenceUID"))
    share.details.add((f"series {header.text('SeriesNumber')}", series))


def _start_of(path: Path) -> Header | None:
    """`None` if it is too damaged to say whose it is."""
    try:
        header = read_start(path)
    except DAMAGED as error:
        raise_if_failure(error)
        return None
    return header if header.uid("StudyInstanceUID") or header.number("Rows") else None


def _add_dicom(found: Survey, files: list[Path]) -> None:
    names: dict[StudyKey | None, list[str]] = {}
    others: dict[Identity | None, None] = {}
    sampled = set()
    for path in filter(looks_like_dicom, files):
        if (header := _start_of(path)) is None:
            others[None] = None
            names.setdefault(None, []).append(path.name)
        elif not is_own(header):
            identity = read_identity(header)
            key = identity.study_uid, identity.patient_id, identity.issuer
            names.setdefault(key, []).append(path.name)
            if header.uid("SOPClassUID") in (uid.MRImageStorage, *MULTI_FRAME, ""):
                share = found.shares.setdefault(key, Share(folder=found.folder, identity=identity))
                share.details.update(_details(header, identity))
                if (series := (key, header.text("SeriesDescription"))) not in sampled:
                    sampled.add(series)
                    _add_series(share, path)
            else:
                others[identity] = None
    found.others = list(others)
    if len(found.shares) > 1:
        for key, share in found.shares.items():
            share.names = names[key] + names.get(None, [])


def survey(place: Path) -> Survey:
    """Of a folder, without its subfolders, or of a single file."""
    found = Survey(folder=place)
    try:
        if place.is_dir():
            files = files_in(place)
            _add_dicom(found, files)
            _add_niftis(found, files)
            found.passed_over += [file for file in files if file.name.lower().endswith(ARCHIVES)]
            found.passed_over += [link for link in sorted(place.iterdir()) if not link.exists()]
        else:
            _add_dicom(found, [place])
    except OSError as error:
        found.error = str(error)
    return found
