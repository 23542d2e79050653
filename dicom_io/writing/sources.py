"""Ties an image-like result to the frames that it was derived from.

highdicom wants source images of one series, one frame of reference and one exact orientation,
which real stacks are not. So it is given uniform stand-ins, and the references are then rewritten.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset
from pydicom.uid import MRImageStorage
from pydicom.valuerep import format_number_as_ds

from dicom_io.reading.files import uid_from
from dicom_io.reading.frames import Frame, SourceFile
from dicom_io.reading.grid import Grid, Pixel
from dicom_io.selection.assemble import DicomExam
from dicom_io.selection.grouping import grouped, same_grid
from dicom_io.writing.datasets import filled, item
from dicom_io.writing.edition import patient_and_study


def _decimals(values: NDArray[np.float64] | tuple[float, ...]) -> list[str]:
    return [format_number_as_ds(round(float(value), 7)) for value in values]


def reference(instance: SourceFile, **more: int) -> Dataset:
    return item(
        ReferencedSOPClassUID=instance.sop_class or MRImageStorage,
        ReferencedSOPInstanceUID=instance.sop_uid,
        **more,
    )


def frame_reference(frame: Frame) -> Dataset:
    if frame.number is None:
        return reference(frame.instance)
    return reference(frame.instance, ReferencedFrameNumber=frame.number)


@dataclass(frozen=True)
class Sources:
    exam: DicomExam
    phase: int

    @property
    def frames(self) -> list[Frame]:
        return self.exam.frames[self.phase]

    def _keeps_grid(self, frame: Frame) -> bool:
        return same_grid(frame.plane, self.exam.typical.plane)

    def _grid(self, frame: Frame) -> Grid:
        """The frame's own, unless it differs from the others': an object has only one."""
        typical = self.exam.typical
        if self._keeps_grid(frame):
            return Grid.of(typical.plane, frame.position_mm)
        normal = typical.plane.normal
        height_mm = np.subtract(frame.position_mm, typical.position_mm) @ normal
        return Grid.of(typical.plane, typical.position_mm + height_mm * normal)

    def placed(self, volume: NDArray[Pixel]) -> NDArray[Pixel]:
        """`[slice, row, column]` of the cine, as the stand-ins are laid out."""
        return np.concatenate(
            [
                self._grid(frame).take(image[None], self.exam.grid, smooth=False)
                for frame, image in zip(self.frames, volume, strict=True)
            ]
        )

    def stand_ins(self) -> list[Dataset]:
        typical, cine = self.exam.typical, self.exam.short_axis
        shared = patient_and_study(typical.instance)
        space = self.exam.frames[0][0].header.uid("FrameOfReferenceUID")
        filled(
            shared,
            {
                "SOPClassUID": MRImageStorage,
                "Modality": "MR",
                "SeriesInstanceUID": "1.1",
                "FrameOfReferenceUID": space or uid_from(typical.instance.series.uid, "space"),
                "PositionReferenceIndicator": "",
                "Rows": typical.plane.shape[0],
                "Columns": typical.plane.shape[1],
                "PixelSpacing": _decimals(typical.plane.spacing_mm),
                "ImageOrientationPatient": _decimals(_orthonormal(typical.plane.axes)),
                "SliceThickness": round(cine.slice_spacing_mm, 3),
                "SpacingBetweenSlices": round(cine.slice_spacing_mm, 3),
            },
        )
        if any(frame.header.text("LossyImageCompression") == "01" for frame in self.frames):
            shared.LossyImageCompression = "01"
        datasets = []
        for index, frame in enumerate(self.frames):
            datasets.append(Dataset(dict(shared.items())))
            datasets[-1].SOPInstanceUID = f"1.1.{index}"
            datasets[-1].ImagePositionPatient = _decimals(self._grid(frame).origin_mm)
        return datasets

    def link(self, derived: Dataset) -> None:
        """Replace each reference to a stand-in by one to the true series, instance and frame."""
        sources = {
            id(source): source  # the segments of one slice share theirs
            for group in derived.PerFrameFunctionalGroupsSequence
            for derivation in group.get("DerivationImageSequence", [])
            for source in derivation.SourceImageSequence
        }
        for source in sources.values():
            frame = self.frames[int(source.ReferencedSOPInstanceUID.rpartition(".")[2])]
            source.update(frame_reference(frame))
            source.SpatialLocationsPreserved = "YES" if self._keeps_grid(frame) else "NO"
        instances = list(dict.fromkeys(frame.instance for frame in self.frames))
        derived.SourceImageSequence = [reference(instance) for instance in instances]
        derived.ReferencedSeriesSequence = []
        for members in grouped(instances, lambda instance: instance.series):
            series = Dataset()
            series.SeriesInstanceUID = members[0].series.uid
            series.ReferencedInstanceSequence = [reference(instance) for instance in members]
            derived.ReferencedSeriesSequence.append(series)


def _orthonormal(axes: NDArray[np.float64]) -> NDArray[np.float64]:
    """ImageOrientationPatient, with any rounding in the source taken out."""
    left, _, right = np.linalg.svd(axes, full_matrices=False)
    return np.asarray((left @ right)[::-1].ravel())
