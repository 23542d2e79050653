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
from pipeline.types import Refusal

StudyKey = tuple[str, str, str]
"""As in the service: the StudyInstanceUID, with the PatientID and its issuer."""
LABELS_NAME = re.compile(r"(^|[._-])(gt|labels?|seg|segmentation|masks?)[._-]", re.IGNORECASE)


@dataclass(kw_only=True)
class Share:
    """The MR images of one study in one folder."""

    folder: Path
    identity: Identity
    details: set[tuple[str, str]] = field(default_factory=set)
    """What one visit has a single value of, such as the birth date, as pairs of name and value."""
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
    error: str | None = None
    """Why the folder, or a file in it, cannot be read."""


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_file())


def may_be_dicom(path: Path) -> bool:
    """An empty file is what a full disk leaves of a copy."""
    return looks_like_dicom(path) or not path.stat().st_size


def _niftis(folder: Path, files: list[Path], *, beside_dicom: bool) -> list[Path]:
    """Beside DICOM files, a cine of no special name is taken for their conversion."""
    cines = [file for file in files if nifti.CINE_NAME.fullmatch(file.name)]
    try:
        if nifti.find_cine(folder):
            return [folder]
    except Refusal:
        return cines
    if beside_dicom:
        return []
    images = (file for file in files if nifti.find_cine(file) and not file.name.startswith("."))
    return [f for f in images if not LABELS_NAME.search(f.name) and nifti.may_have_phases(f)]


def _details(header: Header, identity: Identity) -> Iterator[tuple[str, str]]:
    said = {key: header.text(key).upper().lstrip("0") for key in ("PatientSex", "PatientAge")}
    return ((key, value) for key, value in (vars(identity) | said).items() if value)


def _numbering(path: Path) -> set[tuple[str, str]]:
    """A scanner gives each number to one series of a visit."""
    try:
        header = Header(open_dataset(path))
    except DAMAGED as error:
        raise_if_failure(error)
        return set()
    return {(f"series {header.text('SeriesNumber')}", header.uid("SeriesInstanceUID"))}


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
                    share.details.update(_numbering(path))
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
            found.niftis = _niftis(place, files, beside_dicom=bool(found.shares))
        else:
            _add_dicom(found, [place])
    except OSError as error:
        found.error = str(error)
    return found
