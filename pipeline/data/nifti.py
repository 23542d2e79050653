"""Reads a cine from a NIfTI file or an ACDC patient folder, and writes labels back."""

import math
import re
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import nibabel
import numpy as np
from nibabel.affines import voxel_sizes
from nibabel.filebasedimages import ImageFileError
from nibabel.nifti1 import Nifti1Image
from nibabel.openers import ImageOpener
from nibabel.orientations import aff2axcodes
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from pipeline.types import Cine, Exam, Refusal, Subject, check_size

MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
TRAILING_BYTES = 1 << 20
INFO_KEYS = {
    key.lower(): key for key in ("ED", "ES", "Group", "Height", "Weight", "CineOrigin", "Contours")
}
CINE_NAME = re.compile(r"[^.].*_4d\.nii(\.gz)?", re.IGNORECASE)
PHASE_NAME = re.compile(r"([^.].*[_-])?(?:frame0*([0-9]+)|(e[ds]))\.nii(?:\.gz)?", re.IGNORECASE)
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
    pairs = ((key.strip(), value) for key, _, value in (line.partition(":") for line in lines))
    return {INFO_KEYS.get(key.lower(), key): value.strip() for key, value in pairs}


def subject_from_info(info: dict[str, str]) -> Subject:
    def number(key: str) -> float | None:
        try:
            value = float(info[key].replace(",", "."))
        except KeyError, ValueError:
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


def _slice_axis(image: Nifti1Image) -> int:
    """The shortest axis if its voxels are the longest, as in a file turned to canonical axes."""
    zooms, shortest = image.header.get_zooms()[:3], int(np.argmin(image.shape[:3]))
    return shortest if zooms[shortest] == max(zooms) > zooms[2] else 2


def read_volume(path: Path) -> Volume:
    image = nibabel.load(path)
    if not isinstance(image, Nifti1Image) or image.get_data_dtype().kind not in "iuf":
        raise ValueError("not a NIfTI file of magnitude images")
    shape = (*image.shape[:3], *(length for length in image.shape[3:] if length > 1))
    if len(shape) not in (3, 4):
        raise ValueError("not a NIfTI file with 3 or 4 dimensions")
    axis = _slice_axis(image)
    axes = [*(other for other in range(3) if other != axis), axis]
    column_mm, row_mm, slice_mm = (_spacings_mm(image)[index] for index in axes)
    columns, rows, slices, phases = *(shape[index] for index in axes), (*shape, 1)[3]
    check_size((phases, slices, rows, columns), (row_mm, column_mm))
    with ImageOpener(str(path)) as file:
        stored = type(image).from_stream(file.fobj).get_fdata(dtype=np.float32)
        pixels = np.ascontiguousarray(np.moveaxis(stored.reshape(shape), axis, 2).T, np.float32)
        # gzip compares its checksum only on reading past the end.
        file.read(TRAILING_BYTES)
    return Volume(pixels, (row_mm, column_mm), slice_mm, image)


def may_have_phases(path: Path) -> bool:
    """By the header alone. A damaged file may have had them."""
    try:
        return math.prod(nibabel.load(path).shape[3:]) > 1  # type: ignore[attr-defined]
    except DAMAGED:
        return True


def find_info(folder: Path) -> Path | None:
    return next((path for path in folder.glob("*") if path.name.lower() == "info.cfg"), None)


def _pair(folder: Path) -> list[Path]:
    """The ED and the ES volume, named so or by frame. Info.cfg tells which of several frames."""
    names = ((path, PHASE_NAME.fullmatch(path.name)) for path in sorted(folder.iterdir()))
    found = [(path, name[2] or name[3].upper()) for path, name in names if name]
    info = read_info(file) if (file := find_info(folder)) else {}
    named = [
        p for key in ("ED", "ES") for p, n in found if n in (key, info.get(key, "").lstrip("0"))
    ]
    return named if len(named) == 2 else [path for path, _ in found]


def _read_pair(paths: list[Path]) -> Volume:
    if len(paths) != 2 or len({PHASE_NAME.sub(r"\1", path.name) for path in paths}) > 1:
        raise Refusal(
            "mixed_studies", "The folder holds no single pair of ED and ES. Keep one pair."
        )
    ed, es = map(read_volume, paths)
    grids = [(*v.pixels.shape, *v.spacing_mm, v.slice_spacing_mm) for v in (ed, es)]
    alike = ed.pixels.ndim == es.pixels.ndim == 3 and np.allclose(grids[0], grids[1], rtol=1e-3)
    if not alike or aff2axcodes(ed.image.affine) != aff2axcodes(es.image.affine):
        raise Refusal("bad_geometry", "The ED and ES volumes differ in grid. Export both again.")
    return replace(ed, pixels=np.stack([ed.pixels, es.pixels]))


def find_cine(path: Path) -> Path | None:
    """The NIfTI cine that `path` is or holds, or `path` if it holds a pair of ED and ES."""
    if not path.is_dir():
        return path if path.name.lower().endswith((".nii", ".nii.gz")) else None
    found = [file for file in path.iterdir() if CINE_NAME.fullmatch(file.name)]
    if len(found) > 1:
        raise Refusal("mixed_studies", "The folder holds several cines. Name one file.")
    return found[0] if found else path if len(_pair(path)) > 1 else None


def read_nifti(path: Path, info: Path | None) -> NiftiExam:
    """The affine is not trusted for patient orientation: converters often invent it."""
    try:
        volume = _read_pair(_pair(path)) if path.is_dir() else read_volume(path)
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


def plain_image(voxels: NDArray[np.generic], cine: Cine) -> Nifti1Image:
    """On a grid that has only the cine's spacing."""
    scales = [*cine.spacing_mm[::-1], cine.slice_spacing_mm, 1]
    return Nifti1Image(voxels.T, np.diag(scales), dtype=voxels.dtype)


def write_labels(labels: NDArray[np.uint8], exam: Exam, path: Path) -> None:
    """On the grid of the exam's own file, or else on one that has only its spacing."""
    if isinstance(exam, NiftiExam):
        voxels = np.moveaxis(labels.T, 2, _slice_axis(exam.image))
        image = Nifti1Image(voxels, None, exam.image.header, dtype=np.uint8)
    else:
        image = plain_image(labels, exam.short_axis)
    image.header.set_slope_inter(1, 0)
    image.header["cal_min"], image.header["cal_max"] = 0, 3
    nibabel.save(image, path)
