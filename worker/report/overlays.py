"""All that a result's page shows: the heart's box with its labels, saliency and flow, without loss,
and the whole field of view and the long-axis cines as JPEG."""

import io
import json
import math
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pipeline.geometry.wall import Floats
from pipeline.types import Analysed, Analysis, Cine, Exam, LongAxisCine, Result, Subject

NAME = "overlays.npz"
MARGIN_MM = 22.0
FIELD_QUALITY, LONG_AXIS_QUALITY = 75, 90
"""The field only surrounds the box, whereas the base is judged on the long axis."""


def heart_box(cine: Cine, analysis: Analysis) -> tuple[slice, slice]:
    """About square in mm, and holding every label."""
    covered = analysis.labels.reshape(-1, *analysis.labels.shape[2:]).max(0)
    where, spacing = np.argwhere(covered), np.array(cine.spacing_mm)
    half = (np.ptp(where, axis=0) * spacing).max() / 2 + MARGIN_MM
    sides = np.minimum(np.ceil(2 * half / spacing), covered.shape).astype(int)
    starts = ((where.min(0) + where.max(0) + 1 - sides) // 2).clip(0, covered.shape - sides)
    rows, columns = (slice(int(a), int(a + n)) for a, n in zip(starts, sides, strict=True))
    return rows, columns


def as_bytes(
    images: NDArray[np.float32],
    *,
    percentile: float = 99.7,
    like: NDArray[np.float32] | None = None,
) -> NDArray[np.uint8]:
    """Scaled by their own grey values, or by those of `like`."""
    sample = (images if like is None else like)[..., ::3, ::3]
    low, high = np.percentile(sample, [0, percentile]).astype(np.float32)
    scaled = (images - low) * (255 / max(float(high - low), 1e-12))
    return np.asarray(scaled.clip(0, 255, out=scaled), np.uint8)


def _sheet(images: NDArray[np.uint8], quality: int) -> NDArray[np.uint8]:
    """The bytes of one JPEG that holds the phases in rows, as square as they come."""
    count, rows, columns = images.shape
    across = math.ceil(math.sqrt(count))
    tiles = np.pad(images, ((0, -count % across), (0, 0), (0, 0)))
    sheet = tiles.reshape(-1, across, rows, columns).swapaxes(1, 2).reshape(-1, across * columns)
    Image.fromarray(sheet).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.frombuffer(file.getvalue(), np.uint8)


def _long_axis(view: LongAxisCine, origin_mm: Floats, orientation: Floats) -> dict[str, Any]:
    """`to_stack` takes `(row, column, 1)` to mm along the stack's slice, row and column axes."""
    in_patient = np.c_[view.steps_mm.T, view.origin_mm - origin_mm]
    return {
        "shape": view.pixels.shape,
        "to_stack": (orientation @ in_patient).tolist(),
        "times_ms": None if view.phase_times_ms is None else view.phase_times_ms.tolist(),
    }


def write_overlays(exam: Exam, analysis: Analysis, folder: Path) -> None:
    cine = exam.short_axis
    origin_mm, orientation, views = cine.origin_mm, cine.orientation, []
    if origin_mm is not None and orientation is not None:
        views = [_long_axis(view, origin_mm, orientation) for view in exam.long_axis]
    about = {
        "positions_mm": cine.slice_positions_mm.tolist(),
        "phase_ms": cine.phase_ms,
        "long_axis": views,
        "subject": asdict(exam.subject),
    }
    box = heart_box(cine, analysis)
    corner = np.array([box[0].start, box[1].start])
    arrays: dict[str, NDArray[Any]] = {
        "shape": np.array(cine.pixels.shape),
        "corner": corner,
        "spacing_mm": np.array(cine.spacing_mm),
        "about": np.array(json.dumps(about)),
    }
    for number, view in enumerate(exam.long_axis if views else ()):
        arrays[f"long_axis_{number}"] = _sheet(as_bytes(view.pixels), LONG_AXIS_QUALITY)
    saliency = None
    if analysis.saliency is not None:
        saliency = [as_bytes(one[:, *box], percentile=100) for one in analysis.saliency]
        mapped = analysis.saliency.any(axis=(0, 1))
        rows, columns = (
            slice(hit.argmax(), len(hit) - hit[::-1].argmax())
            for hit in (mapped.any(1), mapped.any(0))
        )
        arrays["maps"] = analysis.saliency[..., rows, columns]
        arrays["maps_corner"] = np.array([rows.start, columns.start])
    for index in range(cine.pixels.shape[1]):
        field = as_bytes(cine.pixels[:, index], like=cine.pixels[:, index, *box])
        arrays[f"images_{index}"] = field[:, *box]
        arrays[f"field_{index}"] = _sheet(field, FIELD_QUALITY)
        if analysis.above_valves is not None:
            arrays[f"above_{index}"] = analysis.above_valves[:, index, *box]
        arrays[f"labels_{index}"] = analysis.labels[:, index, *box]
        if saliency:
            arrays[f"saliency_{index}"] = np.stack([one[index] for one in saliency])
        if index in analysis.wall_paths:
            arrays[f"paths_{index}"] = (analysis.wall_paths[index] - corner).astype(np.float32)
    with zipfile.ZipFile(folder / NAME, "w") as archive:
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            # MR noise does not deflate, and trying would take most of the time.
            noisy = name.startswith(("images", "field", "long_axis", "maps"))
            member.compress_type = zipfile.ZIP_STORED if noisy else zipfile.ZIP_DEFLATED
            member.compress_level = 1
            with archive.open(member, "w") as file:
                np.save(file, np.ascontiguousarray(array), allow_pickle=False)


class Overlays:
    def __init__(self, path: Path) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
        self.shape: list[int] = self.get("shape").tolist()
        self.spacing_mm: list[float] = self.get("spacing_mm").tolist()
        top, left = self.get("corner").tolist()
        self.box_shape: tuple[int, ...] = self.get("labels_0").shape[1:]
        self.box = slice(top, top + self.box_shape[0]), slice(left, left + self.box_shape[1])
        about = self.get("about")
        self.about: dict[str, Any] = json.loads(about.item()) if about.size else {}
        """Empty in the first release's, which have no field, long axis or outline above a valve."""

    @property
    def subject(self) -> Subject:
        return Subject(**self.about.get("subject", {}))

    @property
    def has_maps(self) -> bool:
        """Whether the saliency is kept as it was measured, which the first release's is not."""
        return "maps.npy" in self._archive.namelist()

    def get(self, name: str) -> NDArray[Any]:
        """Empty if there is no such member."""
        if f"{name}.npy" not in self._archive.namelist():
            return np.empty(0, np.uint8)
        with self._archive.open(f"{name}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    def analysis(self, result: Result) -> Analysis:
        """The one that these overlays and this result were written from."""
        if not isinstance(result, Analysed):
            raise ValueError("a refusal has no overlays")
        corner = np.array([self.box[0].start, self.box[1].start], np.float32)
        paths = {index: self.get(f"paths_{index}") for index in range(self.shape[1])}
        return Analysis(
            result=result,
            labels=self.whole_labels(),
            above_valves=self._whole(self.stack("above")),
            wall_paths={index: path + corner for index, path in paths.items() if path.size},
            saliency=self._whole_saliency(),
        )

    def stack(self, name: str) -> NDArray[np.uint8]:
        """`images`, `labels` or `above`, as `[phase, slice, row, column]` of the box."""
        blank = np.zeros((self.shape[0], *self.box_shape), np.uint8)
        slices = (self.get(f"{name}_{index}") for index in range(self.shape[1]))
        return np.stack([each if each.size else blank for each in slices], 1)

    def whole_labels(self) -> NDArray[np.uint8]:
        return self._whole(self.stack("labels"))

    def _whole(self, boxed: NDArray[np.uint8]) -> NDArray[np.uint8]:
        labels = np.zeros(self.shape, np.uint8)
        labels[:, :, *self.box] = boxed
        return labels

    def _whole_saliency(self) -> NDArray[np.float32] | None:
        """The first release's is only as displayed: scaled to 255."""
        if not self.get("saliency_0").size:
            return None
        saliency = np.zeros((2, *self.shape[1:]), np.float32)
        if self.has_maps:
            maps, (top, left) = self.get("maps"), self.get("maps_corner")
            saliency[..., top : top + maps.shape[2], left : left + maps.shape[3]] = maps
        else:
            for index in range(self.shape[1]):
                saliency[:, index, *self.box] = self.get(f"saliency_{index}")
        return saliency
