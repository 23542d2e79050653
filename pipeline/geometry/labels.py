"""The sizes and the extent of labels, which are `[..., row, column]`."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from pipeline.geometry.view import Framing, View
from pipeline.geometry.volumes import areas
from pipeline.types import LV, MYOCARDIUM, RV

Labels = NDArray[np.uint8]


def areas_mm2(labels: Labels, spacing_mm: tuple[float, float]) -> dict[int, NDArray[np.float64]]:
    pixel_mm2 = np.float64(spacing_mm[0] * spacing_mm[1])
    return {code: areas(labels, code) * pixel_mm2 for code in (RV, MYOCARDIUM, LV)}


def label_box(labels: NDArray[np.uint8], margin: int = 0) -> tuple[slice, slice]:
    """Rows and columns that hold every label. There must be one."""
    covered = labels.reshape(-1, *labels.shape[-2:]).max(0) > 0
    rows, columns = (
        slice(max(part.start - margin, 0), part.stop + margin)
        for part in ndimage.find_objects(covered.view(np.uint8))[0]
    )
    return rows, columns


def frame_labels(
    labels: NDArray[np.uint8], spacing_mm: tuple[float, float], framing: Framing
) -> View:
    """The view of the heart in a few phases of labels."""
    lv, rv = (
        torch.from_numpy(np.argwhere(mask)[:, -2:] * spacing_mm).float()
        for mask in (labels >= MYOCARDIUM, labels == RV)
    )
    return framing.view(lv, rv)
