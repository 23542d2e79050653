"""The heart's box of a cine with its labels, saliency and flow: all that a page needs to show."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.types import Analysed, Analysis, Cine, Result

NAME = "overlays.npz"
MARGIN_MM = 22.0


def heart_box(cine: Cine, analysis: Analysis) -> tuple[slice, slice]:
    """About square in mm, and holding every label."""
    covered = analysis.labels.reshape(-1, *analysis.labels.shape[2:]).max(0)
    where, spacing = np.argwhere(covered), np.array(cine.spacing_mm)
    half = (np.ptp(where, axis=0) * spacing).max() / 2 + MARGIN_MM
    sides = np.minimum(np.ceil(2 * half / spacing), covered.shape).astype(int)
    starts = ((where.min(0) + where.max(0) + 1 - sides) // 2).clip(0, covered.shape - sides)
    rows, columns = (slice(int(a), int(a + n)) for a, n in zip(starts, sides, strict=True))
    return rows, columns


def as_bytes(images: NDArray[np.float32], *, percentile: float = 99.7) -> NDArray[np.uint8]:
    low, high = np.percentile(images[..., ::3, ::3], [0, percentile]).astype(np.float32)
    scaled = (images - low) * (255 / max(float(high - low), 1e-12))
    return np.asarray(scaled.clip(0, 255, out=scaled), np.uint8)


def write_overlays(cine: Cine, analysis: Analysis, folder: Path) -> None:
    """One member for each slice, so that a page can load the one that it shows first."""
    box = heart_box(cine, analysis)
    corner = np.array([box[0].start, box[1].start])
    arrays: dict[str, NDArray[Any]] = {
        "shape": np.array(cine.pixels.shape),
        "corner": corner,
        "spacing_mm": np.array(cine.spacing_mm),
    }
    saliency = None
    if analysis.saliency is not None:
        saliency = [as_bytes(one[:, *box], percentile=100) for one in analysis.saliency]
    for index in range(cine.pixels.shape[1]):
        arrays[f"images_{index}"] = as_bytes(cine.pixels[:, index, *box])
        arrays[f"labels_{index}"] = analysis.labels[:, index, *box]
        if saliency:
            arrays[f"saliency_{index}"] = np.stack([one[index] for one in saliency])
        if index in analysis.wall_paths:
            arrays[f"paths_{index}"] = (analysis.wall_paths[index] - corner).astype(np.float32)
    with zipfile.ZipFile(folder / NAME, "w") as archive:
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            # MR noise does not deflate, and trying would take most of the time.
            member.compress_type = zipfile.ZIP_STORED if "images" in name else zipfile.ZIP_DEFLATED
            with archive.open(member, "w") as file:
                np.save(file, np.ascontiguousarray(array), allow_pickle=False)


class Overlays:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.shape: list[int] = self.get("shape").tolist()
        self.spacing_mm: list[float] = self.get("spacing_mm").tolist()
        top, left = self.get("corner").tolist()
        self.box_shape: tuple[int, ...] = self.get("labels_0").shape[1:]
        self.box = slice(top, top + self.box_shape[0]), slice(left, left + self.box_shape[1])

    def get(self, name: str) -> NDArray[Any]:
        """Empty if there is no such member."""
        with np.load(self._path, allow_pickle=False) as arrays:
            return np.asarray(arrays.get(name, np.empty(0, np.uint8)))

    def analysis(self, result: Result) -> Analysis:
        """The one that these overlays and this result were written from."""
        if not isinstance(result, Analysed):
            raise ValueError("a refusal has no overlays")
        corner = np.array([self.box[0].start, self.box[1].start], np.float32)
        paths = {index: self.get(f"paths_{index}") for index in range(self.shape[1])}
        return Analysis(
            result=result,
            labels=self.whole_labels(),
            wall_paths={index: path + corner for index, path in paths.items() if path.size},
            saliency=self._whole_saliency(),
        )

    def whole_labels(self) -> NDArray[np.uint8]:
        labels = np.zeros(self.shape, np.uint8)
        for index in range(self.shape[1]):
            labels[:, index, *self.box] = self.get(f"labels_{index}")
        return labels

    def _whole_saliency(self) -> NDArray[np.float32] | None:
        """As displayed: scaled to 255."""
        if not self.get("saliency_0").size:
            return None
        saliency = np.zeros((2, *self.shape[1:]), np.float32)
        for index in range(self.shape[1]):
            saliency[:, index, *self.box] = self.get(f"saliency_{index}")
        return saliency
