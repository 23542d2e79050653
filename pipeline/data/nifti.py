"""Reads a cine from a NIfTI file or an ACDC patient folder, and writes labels back."""

import math
import zlib
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
from nibabel.affines import voxel_sizes
from nibabel.filebasedimages import ImageFileError
from nibabel.nifti1 import Nifti1Image
from nibabel.openers import ImageOpener
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from pipeline.types import Cine, Exam, Refusal, Subject, check_size

MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
TRAILING_BYTES = 1 << 20
DAMAGED = (OSError, EOFError, ValueError, KeyError, zlib.error, ImageFileError, HeaderDataError)


@dataclass(frozen=True)
class Volume:
    pixels: NDArray[np.float32]
    """`[slice, row, column]`, with phases in front if the file has them."""
    spacing_mm: tuple[float, float]
    slice_spacing_mm: float
    image: Nifti1Image


@dataclass(frozen=True, kw_only=True, eq=False)
class NiftiExam(Exam):
    image: Nifti1Image
    """The labels are written on its grid."""


def read_info(path: Path) -> dict[str, str]:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def subject_from_info(info: dict[str, str]) -> Subject:
    def number(key: str) -> float | None:
        try:
            value = float(info[key].replace(",", "."))
        except (KeyError, ValueError):
            return None
        return value if math.isfinite(value) and value > 0 else None

    height = number("Height")
    in_metres = height is not None and height < 3
    return Subject(
        height_cm=100 * height if height and in_metres else height, weight_kg=number("Weight")
    )


def _spacings_mm(image: Nifti1Image) -> list[float]:
    """From the header's zooms, because some ACDC affines have unit scale."""
    zooms = np.array(image.header.get_zooms()[:3], np.float64)
    scales = voxel_sizes(image.affine)
    if ((zooms == 1) & ~np.isclose(scales, 1, atol=0.02)).any():
        raise Refusal(
            "bad_geometry",
            f"The NIfTI file gives voxels of {zooms.round(2).tolist()} in pixdim and of "
            f"{scales.round(2).tolist()} in its affine. Export it again with both set.",
        )
    return list((MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1.0) * zooms).tolist())


def read_volume(path: Path) -> Volume:
    image = nibabel.load(path)
    if not isinstance(image, Nifti1Image) or image.get_data_dtype().kind not in "iuf":
        raise ValueError("not a NIfTI file of magnitude images")
    shape = (*image.shape[:3], *(length for length in image.shape[3:] if length > 1))
    if len(shape) not in (3, 4):
        raise ValueError("not a NIfTI file with 3 or 4 dimensions")
    column_mm, row_mm, slice_mm = _spacings_mm(image)
    columns, rows, slices, phases = (*shape, 1)[:4]
    check_size((phases, slices, rows, columns), (row_mm, column_mm))
    with ImageOpener(str(path)) as file:
        stored = type(image).from_stream(file.fobj).get_fdata(dtype=np.float32)
        pixels = np.ascontiguousarray(stored.T.reshape(shape[::-1]), np.float32)
        # gzip compares its checksum only on reading past the end.
        file.read(TRAILING_BYTES)
    return Volume(pixels, (row_mm, column_mm), slice_mm, image)


def find_cine(path: Path) -> Path | None:
    """The NIfTI cine that `path` is, or holds as an ACDC patient folder."""
    if path.is_file():
        return path if path.name.lower().endswith((".nii", ".nii.gz")) else None
    found = [p for p in path.glob("*_4d.nii*") if not p.name.startswith(".")]
    if len(found) > 1:
        raise Refusal("mixed_studies", "The folder holds several cines. Name one file.")
    return found[0] if found else None


def read_nifti(path: Path, info: Path | None) -> NiftiExam:
    """The affine is not trusted for patient orientation: converters often invent it."""
    try:
        volume = read_volume(path)
    except DAMAGED as error:
        raise Refusal(
            "unreadable_image", f"The NIfTI file cannot be read ({error}). Export it again."
        ) from error
    pixels = volume.pixels if volume.pixels.ndim == 4 else volume.pixels[None]
    cine = Cine(
        pixels=np.nan_to_num(pixels, copy=False, posinf=0, neginf=0),
        spacing_mm=volume.spacing_mm,
        slice_positions_mm=np.arange(pixels.shape[1], dtype=np.float64) * volume.slice_spacing_mm,
    )
    subject = subject_from_info(read_info(info)) if info else Subject()
    return NiftiExam(short_axis=cine, subject=subject, image=volume.image)


def write_labels(labels: NDArray[np.uint8], exam: Exam, path: Path) -> None:
    """On the grid of the exam's own file, or else on one that has only its spacing."""
    if isinstance(exam, NiftiExam):
        image = Nifti1Image(labels.T, None, exam.image.header, dtype=np.uint8)
    else:
        cine = exam.short_axis
        scales = [*cine.spacing_mm[::-1], cine.slice_spacing_mm, 1]
        image = Nifti1Image(labels.T, np.diag(scales), dtype=np.uint8)
    image.header.set_slope_inter(1, 0)
    image.header["cal_min"], image.header["cal_max"] = 0, 3
    nibabel.save(image, path)
