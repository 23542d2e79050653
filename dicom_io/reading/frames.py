"""Reads a study's files into frames. Classic and Enhanced MR look the same from here on."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import uid

from dicom_io.reading.elements import Parser, parsing
from dicom_io.reading.files import (
    Identity,
    is_own,
    looks_like_dicom,
    read_identity,
    uid_from,
)
from dicom_io.reading.header import DAMAGED, Header, raise_if_failure, tags_of
from dicom_io.reading.kinds import why_not_cine
from dicom_io.reading.rejections import RejectionNote, note_in
from dicom_io.reading.streams import Oversized
from dicom_io.tolerance import tolerant
from pipeline.types import Refusal

MAX_FRAMES = 40_000
MULTI_FRAME = (uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage)
MR_IMAGES = (uid.MRImageStorage, *MULTI_FRAME, "")
SKIMMED = tags_of(
    *("SOPClassUID", "Manufacturer", "ImageType", "ScanningSequence", "ScanOptions"),
    *("SequenceName", "InversionTime", "SeriesDescription", "SeriesInstanceUID", "SeriesNumber"),
    "CardiacNumberOfImages",
)
"""What shows most images to be no cine. Any that these let through are read in full."""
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


@dataclass(frozen=True, kw_only=True, slots=True)
class PixelData:
    """Where a file's pixels are."""

    offset: int
    length: int
    vr: str | None
    inflates_from: int | None
    """Where the deflated bytes start. `offset` then counts in what they inflate to."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Frame:
    instance: SourceFile
    number: int | None
    """Counted from 1, in a multi-frame object."""
    header: Header
    plane: Plane
    position_mm: tuple[float, ...]
    pixel_data: PixelData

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
    too_large: str = ""
    """Which limit it is past, if that is why it was not read."""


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


def _frame_headers(instance: SourceFile, parser: Parser) -> list[tuple[int | None, Header]]:
    count = instance.header.number("NumberOfFrames") or 0
    is_multi_frame = instance.sop_class in MULTI_FRAME
    if is_multi_frame and count > MAX_FRAMES:
        raise _too_many()
    groups = [*islice(parser.read_frames(), MAX_FRAMES + 1)]
    if not is_multi_frame:
        return [(None, instance.header)]
    if not 0 < len(groups) == count:
        raise ValueError("the functional groups do not match the frames")
    return [(number, instance.header.of_frame(own)) for number, own in enumerate(groups, 1)]


def _too_many() -> Refusal:
    return Refusal(
        "too_large", f"The study has more than {MAX_FRAMES:,} frames. Send only the cine series."
    )


def _add_frames(instance: SourceFile, parser: Parser, contents: Contents) -> None:
    headers = _frame_headers(instance, parser)
    if (element := parser.pixel_data) is None:
        raise ValueError("the file ends before its pixels")
    pixel_data = PixelData(
        offset=element.value_tell,
        length=element.length,
        vr=element.VR,
        inflates_from=parser.inflates_from,
    )
    frames = []
    for number, header in headers:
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
                instance=instance,
                number=number,
                header=header,
                plane=plane,
                position_mm=position,
                pixel_data=pixel_data,
            )
        )
    contents.frames += frames


def _series(header: Header) -> Series:
    number, description = header.number("SeriesNumber"), header.text("SeriesDescription")
    series_uid = header.uid("SeriesInstanceUID") or uid_from(
        read_identity(header).study_uid, str(number), description
    )
    return Series(
        uid=series_uid, number=None if number is None else int(number), description=description
    )


def _source_file(path: Path, parser: Parser) -> SourceFile:
    header, meta = parser.read_header(), parser.meta
    series = _series(header)
    sop_uid = header.uid("SOPInstanceUID") or meta.uid("MediaStorageSOPInstanceUID")
    place = (header.text(k) for k in ("InstanceNumber", "ImagePositionPatient", "TriggerTime"))
    # A file that is cut inside its SOPClassUID must not pass for another kind of object.
    sop_class, announced = header.uid("SOPClassUID"), meta.uid("MediaStorageSOPClassUID")
    if not sop_class or (announced.startswith(sop_class) and not header.text("Rows")):
        sop_class = announced
    return SourceFile(
        path=path,
        header=header,
        syntax=parser.syntax,
        sop_class=sop_class,
        sop_uid=sop_uid or uid_from(series.uid, *place),
        series=series,
        identity=read_identity(header),
    )


@tolerant()
def read_instance(path: Path) -> SourceFile:
    with parsing(path) as parser:
        return _source_file(path, parser)


def _why_no_source(header: Header, sop_class: str) -> str | None:
    if is_own(header):
        return "a result of cinebeat"
    return None if sop_class in MR_IMAGES else "not an MR image"


@lru_cache(maxsize=256)
def _dismissed(skimmed: tuple[Any, ...]) -> tuple[Series, str] | None:
    """Cached, because the files of a series agree in all that is skimmed."""
    header = Header(dict(skimmed))
    sop_class = header.uid("SOPClassUID")
    if sop_class == uid.KeyObjectSelectionDocumentStorage or not header.uid("SeriesInstanceUID"):
        return None
    reason = _why_no_source(header, sop_class)
    if not reason and sop_class == uid.MRImageStorage:  # a multi-frame object's frames may differ
        reason = why_not_cine(header)
    return (_series(header), reason) if reason else None


def _pass_over(instance: SourceFile, reason: str, contents: Contents) -> None:
    if not is_own(instance.header) and (note := note_in(instance.path, instance.header)):
        contents.notes[instance] = note
        contents.passed_over[instance.series] = "a rejection note"
    elif instance.sop_class != uid.MediaStorageDirectoryStorage:
        contents.passed_over.setdefault(instance.series, reason)


def _add_file(path: Path, contents: Contents) -> None:
    damage = Damaged()
    try:
        with parsing(path) as parser:
            if dismissed := _dismissed(tuple(parser.skim(SKIMMED).items())):
                contents.passed_over.setdefault(*dismissed)
                return
            instance = _source_file(path, parser)
            if reason := _why_no_source(instance.header, instance.sop_class):
                _pass_over(instance, reason, contents)
                return
            damage = Damaged(
                series=instance.series,
                sop_uid=instance.sop_uid,
                multi_frame=instance.sop_class in MULTI_FRAME,
            )
            _add_frames(instance, parser, contents)
    except Refusal:
        raise
    except Oversized as error:
        contents.damaged.append(replace(damage, too_large=str(error)))
    except DAMAGED as error:
        raise_if_failure(error)
        contents.damaged.append(damage)


@tolerant()
def read_frames(paths: Iterable[Path]) -> Contents:
    """A file that cannot be opened is an `OSError`; one that cannot be parsed is `Damaged`."""
    contents = Contents()
    for path in paths:
        if looks_like_dicom(path):
            _add_file(path, contents)
        elif not path.stat().st_size:  # what a full disk leaves of a copy
            contents.damaged.append(Damaged())
        if len(contents.frames) > MAX_FRAMES:
            raise _too_many()
    limits = [file.too_large for file in contents.damaged if file.too_large and file.series]
    if limits and not contents.frames:
        raise Refusal("too_large", f"{limits[0]} Send each slice as an object of its own.")
    return contents
