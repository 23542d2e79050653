"""The SEGs again, cut into one for each series of a stack that spans several.

OHIF lays a SEG over one series only, or over one multi-frame instance. Each phase has segments of
its own here, so that a reader which knows nothing of phases still keeps them apart.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydicom import dcmread
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.pixels import pack_bits

from dicom_io.reading.frames import Frame
from dicom_io.selection.assemble import DicomExam
from dicom_io.selection.grouping import grouped
from dicom_io.tolerance import tolerant
from dicom_io.writing.datasets import as_encoded, element, item
from dicom_io.writing.edition import Edition, Written, rename, save
from dicom_io.writing.sources import reference

FIRST_SERIES = 500


class _Mask(NamedTuple):
    """One frame of a whole stack's SEG."""

    slice: int
    source: Frame
    label: str
    segment: Dataset
    groups: Dataset
    pixels: NDArray[np.uint8]


def _viewed_with(frame: Frame) -> tuple[str, str | None]:
    return frame.instance.series.uid, frame.instance.sop_uid if frame.number else None


def _changed(dataset: Dataset, **values: object) -> Dataset:
    """A shallow copy, in which what was read and not used stays encoded."""
    return item(*dataset.elements(), **values)


def _masks(seg: Dataset, phase_name: str, frames: Sequence[Frame]) -> list[_Mask]:
    places = {frame.claim: index for index, frame in enumerate(frames)}
    pictures = seg.pixel_array.reshape(-1, seg.Rows, seg.Columns)
    masks = []
    for groups, pixels in zip(seg.PerFrameFunctionalGroupsSequence, pictures, strict=True):
        untouched = _changed(groups)
        source = groups.DerivationImageSequence[0].SourceImageSequence[0]
        index = places[source.ReferencedSOPInstanceUID, source.get("ReferencedFrameNumber")]
        number = groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        segment = seg.SegmentSequence[number - 1]
        label = f"{segment.SegmentLabel} at {phase_name}"
        masks.append(_Mask(index, frames[index], label, segment, untouched, pixels))
    return masks


def _part(whole: Dataset, masks: Sequence[_Mask]) -> Dataset:
    segments = {mask.label: mask.segment for mask in masks}
    numbers = {label: number for number, label in enumerate(segments, 1)}
    first = min(mask.slice for mask in masks)
    instances = dict.fromkeys(mask.source.instance for mask in masks)
    sources = [reference(instance) for instance in instances]
    series_uid = masks[0].source.instance.series.uid
    part = as_encoded(Dataset({each.tag: each for each in whole.elements()}))
    values = {
        "SegmentsOverlap": "YES",
        "SegmentSequence": [
            _changed(segment, SegmentNumber=numbers[label], SegmentLabel=label)
            for label, segment in segments.items()
        ],
        "PerFrameFunctionalGroupsSequence": [
            _changed(
                mask.groups,
                SegmentIdentificationSequence=[item(ReferencedSegmentNumber=numbers[mask.label])],
                FrameContentSequence=[
                    item(DimensionIndexValues=[numbers[mask.label], mask.slice - first + 1])
                ],
            )
            for mask in masks
        ],
        "NumberOfFrames": len(masks),
        "SourceImageSequence": sources,
        "ReferencedSeriesSequence": [
            item(SeriesInstanceUID=series_uid, ReferencedInstanceSequence=sources)
        ],
        "ContentLabel": "SEG_SERIES",
        "ContentDescription": "The contours of one series, with segments for each phase",
    }
    for keyword, value in values.items():
        part.add(element(keyword, value))
    part.add_new("PixelData", "OB", pack_bits(np.stack([mask.pixels for mask in masks])))
    part.file_meta = FileMetaDataset(whole.file_meta.copy())
    return part


@tolerant()
def write_slice_segs(
    exam: DicomExam, segs: Mapping[str, tuple[int, Path]], edition: Edition, folder: Path
) -> list[Written]:
    """`segs` gives the phase and the whole stack's SEG, by the phase's name."""
    if len({_viewed_with(f) for phase, _ in segs.values() for f in exam.frames[phase]}) < 2:
        return []
    masks = []
    for name, (phase, path) in segs.items():
        whole = dcmread(path)
        masks += _masks(whole, name, exam.frames[phase])
    parts = grouped(masks, lambda mask: _viewed_with(mask.source))
    whole.ImageComments, written = edition.notice, []
    for index, members in enumerate(sorted(parts, key=lambda members: members[0].slice), 1):
        part = _part(whole, members)
        first, last = (end(mask.slice for mask in members) + 1 for end in (min, max))
        title = f"SEG slice {first}" if first == last else f"SEG slices {first} to {last}"
        named = edition.new_object(title, FIRST_SERIES + index)
        part.SeriesNumber = named["series_number"]
        rename(part, named["series_description"])
        written.append(save(part, folder, "slice_seg", f"seg_part_{index:02}.dcm"))
    return written
