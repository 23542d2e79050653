"""Labelled patients in ACDC's folder layout."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import nibabel
import numpy as np
from numpy.typing import NDArray

from pipeline.data.nifti import plain_image, read_info, read_volume, subject_from_info
from pipeline.geometry.volumes import MYOCARDIUM_G_PER_ML, areas, stroke_values
from pipeline.geometry.wall import Compass, Wall, trace_wall
from pipeline.networks.inputs import context_step
from pipeline.networks.model_folder import sha256
from pipeline.types import LV, MYOCARDIUM, RV, Cine, Exam

ACCEPTED, CORRECTED = "accepted", "corrected"
"""`Contours` in Info.cfg, where they are the machine's as a reviewer signed them."""


class DatasetError(Exception):
    """The folder is not in ACDC's layout."""


@dataclass(frozen=True)
class Recording:
    """Every phase of a box of the stack. In the official download the box is the whole stack."""

    pixels: NDArray[np.float32]
    box: tuple[slice, slice, slice]
    ed_phase: int
    es_phase: int

    def holds(self, index: int) -> bool:
        return bool(self.box[0].start <= index < self.box[0].stop)


@dataclass(frozen=True)
class Patient:
    folder: Path
    info: dict[str, str]
    images: NDArray[np.float32]
    """`[2, slice, row, column]`: ED, then ES."""
    labels: NDArray[np.uint8]
    spacing_mm: tuple[float, float]
    slice_spacing_mm: float

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def group(self) -> str | None:
        group = self.info.get("Group")
        return "RVA" if group == "RV" else group

    @property
    def signed(self) -> bool:
        """Whether its contours started as the machine's."""
        return self.info.get("Contours") in (ACCEPTED, CORRECTED)

    @cached_property
    def fingerprint(self) -> str:
        """Recognises the same images under any name, without identifying anyone."""
        return sha256(self.images.tobytes())[:12]

    @property
    def exam(self) -> Exam:
        """The whole ED and ES volumes, as a cine of two phases."""
        positions_mm = np.arange(self.images.shape[1], dtype=np.float64) * self.slice_spacing_mm
        cine = Cine(pixels=self.images, spacing_mm=self.spacing_mm, slice_positions_mm=positions_mm)
        return Exam(short_axis=cine, subject=subject_from_info(self.info))

    def recorded_cine(self, recording: Recording) -> Cine:
        """Every phase. What lies outside the recorded box stays at end-diastole."""
        pixels = np.repeat(self.images[:1], len(recording.pixels), axis=0)
        pixels[:, *recording.box] = recording.pixels
        return replace(self.exam.short_axis, pixels=pixels)

    def without_base(self, slices: int) -> Exam:
        """The stack less this many of the LV's basal slices, counted as 10 mm each."""
        first = int(self.drawn[LV][0].argmax()) + slices * context_step(self.slice_spacing_mm)
        exam = self.exam
        return replace(exam, short_axis=exam.short_axis.sliced(slice(first, None)))

    @cached_property
    def expert_values(self) -> dict[str, float]:
        voxel_ml = math.prod(self.spacing_mm) * self.slice_spacing_mm / 1000
        ml = {code: areas(self.labels, code).sum(1) * voxel_ml for code in (RV, MYOCARDIUM, LV)}
        values = {
            "lv_mass_g": ml[MYOCARDIUM][0] * MYOCARDIUM_G_PER_ML,
            "lv_max_wall_mm": self.expert_walls(Compass(toward_rv=0, clockwise=True))[
                0
            ].thickest_mm(),
        }
        for side, code in (("lv", LV), ("rv", RV)):
            if ml[code][0]:
                values |= {f"{side}_{name}": v for name, v in stroke_values(*ml[code]).items()}
        return {key: round(float(value), 2) for key, value in values.items()}

    def expert_walls(self, compass: Compass) -> list[Wall]:
        return [trace_wall(labels, self.spacing_mm, compass) for labels in self.labels]

    @cached_property
    def drawn(self) -> dict[int, NDArray[np.bool_]]:
        """By label, `[2, slice]`: whether the expert drew it."""
        return {code: np.any(self.labels == code, axis=(2, 3)) for code in (RV, MYOCARDIUM, LV)}

    @cached_property
    def recording(self) -> Recording | None:
        path = self.folder / f"{self.name}_4d.nii.gz"
        if not path.exists():
            return None
        pixels = read_volume(path).pixels
        column, row, first = (int(n) for n in self.info.get("CineOrigin", "0 0 0").split())
        _, slices, rows, columns = pixels.shape
        box = slice(first, first + slices), slice(row, row + rows), slice(column, column + columns)
        return Recording(pixels, box, int(self.info["ED"]) - 1, int(self.info["ES"]) - 1)


def read_patient(folder: Path) -> Patient:
    info = read_info(folder / "Info.cfg")
    try:
        stems = [f"{folder.name}_frame{int(info[key]):02}" for key in ("ED", "ES")]
        images = [read_volume(folder / f"{stem}.nii.gz") for stem in stems]
        labels = [read_volume(folder / f"{stem}_gt.nii.gz") for stem in stems]
    except (KeyError, ValueError, FileNotFoundError) as error:
        raise DatasetError(
            f"{folder} needs ED and ES in Info.cfg, and an image and labels for each: {error}"
        ) from error
    return Patient(
        folder=folder,
        info=info,
        images=np.stack([image.pixels for image in images]),
        labels=np.stack([label.pixels for label in labels]).astype(np.uint8),
        spacing_mm=images[0].spacing_mm,
        slice_spacing_mm=images[0].slice_spacing_mm,
    )


def write_patient(folder: Path, pair: Cine, labels: NDArray[np.uint8], contours: str) -> None:
    """`pair` is ED, then ES. Of its place in the scanner, only the voxels' size is written."""
    folder.mkdir()
    for phase in (0, 1):
        stem = f"{folder.name}_frame{phase + 1:02}"
        nibabel.save(plain_image(pair.pixels[phase], pair), folder / f"{stem}.nii.gz")
        nibabel.save(plain_image(labels[phase], pair), folder / f"{stem}_gt.nii.gz")
    (folder / "Info.cfg").write_text(f"ED: 1\nES: 2\nContours: {contours}\n")


def patient_folders(root: Path) -> list[Path]:
    folders = sorted(path.parent for path in root.glob("*/Info.cfg"))
    if not folders:
        raise DatasetError(f"{root} holds no patient folder with an Info.cfg")
    return folders
