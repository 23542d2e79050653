"""Reads a study's files into frames. Classic and Enhanced MR look the same from here on."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.dataset import Dataset

from dicom_io.reading.files import (
    Identity,
    is_own,
    looks_like_dicom,
    open_dataset,
    read_identity,
    uid_from,
)
from dicom_io.reading.header import DAMAGED, Header, flattened, raise_if_failure
from dicom_io.reading.kinds import why_not_cine
from dicom_io.reading.rejections import RejectionNote, note_in
from dicom_io.tolerance import tolerant
from pipeline.types import Refusal

MAX_FRAMES = 40_000
MULTI_FRAME = (uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage)
TRIGGER = ("TriggerTime", "NominalCardiacTriggerDelayTime")
ACQUIRED = (
    ("FrameAcquisitionDateTime",),
    ("AcquisitionDateTime",),
    ("AcquisitionDate", "AcquisitionTime"),
    ("SeriesDate", "SeriesTime"),
)


@dataclass(frozen=True, kw_only=True)
class Series:
    uid: str
    number: int | None = field(compare=False)
    description: str = field(compare=False)

    @property
    def name(self) -> str:
        """For messages. The description is left out, because people type names into it."""
        return "an unnumbered series" if self.number is None else f"series {self.number}"


@dataclass(frozen=True, kw_only=True, eq=False)
class SourceFile:
    path: Path
    dataset: Dataset
    header: Header
    syntax: str
    sop_class: str
    sop_uid: str
    series: Series
    identity: Identity


@dataclass(frozen=True, kw_only=True)
class Plane:
    """A frame's pixel grid, but for its position."""

    shape: tuple[int, int]
    spacing_mm: tuple[float, ...]
    cosines: tuple[float, ...]

    @cached_property
    def axes(self) -> NDArray[np.float64]:
        """Unit patient directions in which the row and the column index grow."""
        axes = np.array([self.cosines[3:], self.cosines[:3]])
        return np.asarray(axes / np.linalg.norm(axes, axis=1, keepdims=True))

    @cached_property
    def normal(self) -> NDArray[np.float64]:
        normal = np.cross(self.axes[1], self.axes[0])
        return np.asarray(normal / np.linalg.norm(normal))


@dataclass(frozen=True, kw_only=True, eq=False)
class Frame:
    instance: SourceFile
    number: int | None
    """Counted from 1, in a multi-frame object."""
    header: Header
    plane: Plane
    position_mm: tuple[float, ...]

    @cached_property
    def trigger_ms(self) -> float | None:
        return self.header.number(*(TRIGGER if self.number is None else reversed(TRIGGER)))

    @cached_property
    def acquired_s(self) -> float | None:
        return self.header.moment_s(ACQUIRED)

    @property
    def claim(self) -> tuple[str, int | None]:
        """Which image it says that it is."""
        return self.instance.sop_uid, self.number

    @property
    def rank(self) -> float:
        """Its place in the order in which the scanner numbered the images."""
        return (self.header.number("InstanceNumber") or 0) + (self.number or 0) / (MAX_FRAMES + 1)


@dataclass(frozen=True, kw_only=True)
class Damaged:
    """A file that starts like an MR image, but lacks what one must have."""

    series: Series | None = None
    sop_uid: str = ""
    multi_frame: bool = False


@dataclass
class Contents:
    frames: list[Frame] = field(default_factory=list)
    passed_over: dict[Series, str] = field(default_factory=dict)
    damaged: list[Damaged] = field(default_factory=list)
    notes: dict[SourceFile, RejectionNote] = field(default_factory=dict)


@lru_cache(maxsize=256)
def _plane(
    rows: float | None,
    columns: float | None,
    spacing_mm: tuple[float, ...] | None,
    cosines: tuple[float, ...] | None,
) -> Plane | None:
    if not (rows and columns and spacing_mm and cosines) or min(rows, columns, *spacing_mm) <= 0:
        return None
    axes = np.reshape(cosines, (2, 3))
    if not np.allclose(axes @ axes.T, np.eye(2), atol=0.03):
        return None
    return Plane(shape=(int(rows), int(columns)), spacing_mm=spacing_mm, cosines=cosines)


def _frame_headers(instance: SourceFile) -> list[tuple[int | None, Header]]:
    if instance.sop_class not in MULTI_FRAME:
        return [(None, instance.header)]
    dataset = instance.dataset
    if int(dataset.NumberOfFrames) > MAX_FRAMES:
        raise _too_many()
    shared = flattened((dataset.get("SharedFunctionalGroupsSequence") or [Dataset()])[0])
    groups = dataset.PerFrameFunctionalGroupsSequence
    if len(groups) != int(dataset.NumberOfFrames):
        raise ValueError("the functional groups do not match the frames")
    return [(n, Header(dataset, shared | flattened(group))) for n, group in enumerate(groups, 1)]


def _too_many() -> Refusal:
    return Refusal(
        "too_large", f"The study has more than {MAX_FRAMES:,} frames. Send only the cine series."
    )


def _add_frames(instance: SourceFile, contents: Contents) -> None:
    if "PixelData" not in instance.dataset:
        raise ValueError("the file ends before its pixels")
    frames = []
    for number, header in _frame_headers(instance):
        if reason := why_not_cine(header):
            contents.passed_over.setdefault(instance.series, reason)
            continue
        plane = _plane(
            header.number("Rows"),
            header.number("Columns"),
            header.numbers("PixelSpacing", 2),
            header.numbers("ImageOrientationPatient", 6),
        )
        position = header.numbers("ImagePositionPatient", 3)
        if plane is None or position is None:
            if not header.text("FrameType", "ImageType").startswith("DERIVED\\SECONDARY"):
                raise ValueError("the frame has no geometry")
            contents.passed_over.setdefault(instance.series, "a picture with no geometry")
            continue
        frames.append(
            Frame(
                instance=instance, number=number, header=header, plane=plane, position_mm=position
            )
        )
    contents.frames += frames


def read_instance(path: Path) -> SourceFile:
    dataset = open_dataset(path)
    header, meta = Header(dataset), Header(dataset.file_meta)
    identity, number = read_identity(header), header.number("SeriesNumber")
    description = header.text("SeriesDescription")
    series_uid = header.uid("SeriesInstanceUID") or uid_from(
        identity.study_uid, str(number), description
    )
    sop_uid = header.uid("SOPInstanceUID") or meta.uid("MediaStorageSOPInstanceUID")
    place = (header.text(k) for k in ("InstanceNumber", "ImagePositionPatient", "TriggerTime"))
    # A file that is cut inside its SOPClassUID must not pass for another kind of object.
    sop_class, announced = header.uid("SOPClassUID"), meta.uid("MediaStorageSOPClassUID")
    if not sop_class or (announced.startswith(sop_class) and "PixelData" not in dataset):
        sop_class = announced
    return SourceFile(
        path=path,
        dataset=dataset,
        header=header,
        syntax=meta.uid("TransferSyntaxUID"),
        sop_class=sop_class,
        sop_uid=sop_uid or uid_from(series_uid, *place),
        series=Series(
            uid=series_uid, number=None if number is None else int(number), description=description
        ),
        identity=identity,
    )


@tolerant()
def read_frames(paths: Iterable[Path]) -> Contents:
    """A file that cannot be opened is an `OSError`; one that cannot be parsed is `Damaged`."""
    contents = Contents()
    for path in paths:
        if not looks_like_dicom(path):
            if not path.stat().st_size:  # what a full disk leaves of a copy
                contents.damaged.append(Damaged())
            continue
        try:
            instance = read_instance(path)
        except DAMAGED as error:
            raise_if_failure(error)
            contents.damaged.append(Damaged())
            continue
        if is_own(instance.header):
            contents.passed_over[instance.series] = "a result of cinebeat"
        elif instance.sop_class in (uid.MRImageStorage, *MULTI_FRAME, ""):
            try:
                _add_frames(instance, contents)
            except Refusal:
                raise
            except DAMAGED as error:
                raise_if_failure(error)
                multi_frame = instance.sop_class in MULTI_FRAME
                contents.damaged.append(
                    Damaged(
                        series=instance.series, sop_uid=instance.sop_uid, multi_frame=multi_frame
                    )
                )
        elif note := note_in(path, instance.header):
            contents.notes[instance] = note
            contents.passed_over[instance.series] = "a rejection note"
        elif instance.sop_class != uid.MediaStorageDirectoryStorage:
            contents.passed_over.setdefault(instance.series, "not an MR image")
        if len(contents.frames) > MAX_FRAMES:
            raise _too_many()
    return contents
