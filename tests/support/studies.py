"""Short-axis stacks as DICOM datasets that a test can change and write."""

import io
from pathlib import Path

import numpy as np
import pydicom
from pydicom.uid import generate_uid

from dicom_io.exam import read_exam
from dicom_io.tolerance import tolerant
from dicom_io.writing.synthetic import cine_datasets
from pipeline.analyse import analyse
from pipeline.data.phantom import Phantom
from pipeline.types import Exam, Refusal, Subject
from worker.ingest.folders import files_under

SMALL = Phantom(phases=8, size=128, pixel_mm=1.8)
SUBJECT = Subject(height_cm=175, weight_kg=72, heart_rate_bpm=SMALL.heart_rate_bpm)
REAL = ("ge-SCD0000101", "ge-SCD0000301", "ge-SCD0002001", "siemens-xa50")


def encoded(dataset):
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def set_pixels(dataset, pixels):
    dataset.Rows, dataset.Columns = pixels.shape
    dataset.PixelRepresentation = int(pixels.dtype.kind == "i")
    dataset.add_new("PixelData", "OW", np.ascontiguousarray(pixels).tobytes())


def exam_of(cine, subject=SUBJECT):
    return Exam(short_axis=cine, subject=subject)


def analyse_cine(cine, models):
    return analyse(exam_of(cine), models)


def assemble(paths):
    exam = read_exam(files_under(paths) if isinstance(paths, Path) else paths).exam
    if isinstance(exam, Refusal):
        raise exam
    return exam


class Scan:
    """`slices[slice][phase]`, from base to apex; `extra` holds other datasets, or raw files."""

    def __init__(self, slices):
        self.slices, self.extra = slices, []
        self._files = None

    @classmethod
    def of_exam(cls, exam):
        datasets, phases = cine_datasets(exam), len(exam.short_axis.pixels)
        return cls([datasets[i : i + phases] for i in range(0, len(datasets), phases)])

    @classmethod
    def of_folder(cls, folder):
        by_slice = zip(*assemble(folder).frames, strict=True)
        return cls([[pydicom.dcmread(f.instance.path) for f in frames] for frames in by_slice])

    @property
    def images(self):
        return [image for loop in self.slices for image in loop]

    def copy(self, slices=slice(None)):
        """Of the scan as it was when it was first copied."""
        self._files = self._files or [[encoded(image) for image in loop] for loop in self.slices]
        return Scan(
            [[pydicom.dcmread(io.BytesIO(f)) for f in loop] for loop in self._files[slices]]
        )

    @tolerant()
    def update(self, **values):
        """`None` removes an attribute."""
        for image in self.images:
            for keyword, value in values.items():
                if value is None:
                    image.pop(keyword, None)
                else:
                    setattr(image, keyword, value)
        return self

    def as_series(self, number, **values):
        """As if acquired separately, in the order of the series' numbers."""
        for index, loop in enumerate(self.slices):
            for image in loop:
                image.SOPInstanceUID = generate_uid()
                image.AcquisitionDateTime = (
                    f"20260101{8 + number // 3:02}{number % 3 * 20 + index:02}00"
                )
        return self.update(SeriesInstanceUID=generate_uid(), SeriesNumber=number, **values)

    def as_study(self, **values):
        for image in self.images:
            image.SOPInstanceUID = generate_uid()
        return self.update(
            StudyInstanceUID=generate_uid(), SeriesInstanceUID=generate_uid(), **values
        )

    def files(self):
        return [f if isinstance(f, bytes) else encoded(f) for f in (*self.images, *self.extra)]

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for number, file in enumerate(self.files()):
            (folder / f"{number:05}").write_bytes(file)
        return folder
