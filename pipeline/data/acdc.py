"""Labelled patients in ACDC's folder layout."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.data.nifti import read_info, read_volume
from pipeline.networks.model_folder import sha256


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

    @cached_property
    def fingerprint(self) -> str:
        """Recognises the same images under any name, without identifying anyone."""
        return sha256(self.images.tobytes())[:12]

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


def patient_folders(root: Path) -> list[Path]:
    folders = sorted(path.parent for path in root.glob("*/Info.cfg"))
    if not folders:
        raise DatasetError(f"{root} holds no patient folder with an Info.cfg")
    return folders


def is_validation(name: str) -> bool:
    """The networks never train on a patient whose number is a multiple of 5."""
    return name.endswith(("0", "5"))
