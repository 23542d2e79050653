"""Finds the heart and frames it: the job of the first paper's ROI-net."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from pipeline.geometry.view import View, resample
from pipeline.networks.inputs import compress, context_step, tissue_level, with_neighbours
from pipeline.networks.models import Models
from pipeline.types import LV, MYOCARDIUM, RV, Cine, Refusal

MIN_LV_ML = 12.0
RV_REACH_MM = 9.0
WALL_REACH_MM = 21.0

NO_HEART = (
    "no_heart",
    "No left ventricle was found in the images. Check that the series is a bright-blood "
    "short-axis cine of the heart.",
)


def most_different_phases(pixels: Tensor) -> list[int]:
    """Two phases near ED and ES. Chosen by content, so it is no matter where the cycle starts."""
    step = max(1, min(pixels.shape[-2:]) // 64)
    coarse = pixels[..., ::step, ::step].flatten(1)
    one = int((coarse - coarse.mean(0)).square().sum(1).argmax())
    return [one, int((coarse - coarse[one]).square().sum(1).argmax())]


def _largest(mask: NDArray[np.bool_], weights: NDArray[np.float32]) -> NDArray[np.bool_]:
    parts, count = ndimage.label(mask)
    if count == 0:
        return mask
    totals = np.bincount(parts.ravel(), (weights * mask).ravel())
    return np.asarray(parts == totals.argmax())


def locate(pixels: Tensor, cine: Cine, models: Models) -> View:
    """The view of the heart in `pixels`, which are the cine's with air at zero."""
    pixel_mm, stride = models.locator_pixel_mm, models.locator.stride
    (rows, columns), (row_mm, column_mm) = pixels.shape[-2:], cine.spacing_mm
    whole = View(
        centre_mm=((rows - 1) * row_mm / 2, (columns - 1) * column_mm / 2),
        angle=0,
        pixel_mm=pixel_mm,
        shape=(
            math.ceil(rows * row_mm / pixel_mm / stride) * stride,
            math.ceil(columns * column_mm / pixel_mm / stride) * stride,
        ),
    )
    stacks = resample(pixels[most_different_phases(pixels)], cine.spacing_mm, whole)
    step = context_step(cine.slice_spacing_mm)
    images = compress(stacks / tissue_level(stacks))
    logits = models.locator(with_neighbours(images, step))
    probabilities = logits.softmax(1).unflatten(0, (2, -1)).amax(0).cpu().numpy()
    # A full stomach can look like an LV, and its wall can touch the heart's. But it does not beat.
    change = functional.avg_pool2d(images[1] - images[0], 3, 1, 1).square().cpu().numpy()
    cavity = _largest(probabilities[:, LV] > 0.5, probabilities[:, LV] * (change + 1e-6))
    near = ndimage.binary_dilation(cavity.any(0), iterations=round(WALL_REACH_MM / pixel_mm))
    lv = cavity | (near & (probabilities[:, MYOCARDIUM] > 0.5))
    if lv.sum() * pixel_mm**2 * cine.slice_spacing_mm / 1000 < MIN_LV_ML:
        raise Refusal(*NO_HEART)
    beside_lv = ndimage.binary_dilation(lv.any(0), iterations=round(RV_REACH_MM / pixel_mm))
    rv = probabilities[:, RV] > 0.5
    rv = _largest(rv, beside_lv[None].astype(np.float32)) if (rv & beside_lv).any() else rv & False
    points = whole.points_mm()
    lv_points, rv_points = (points[np.nonzero(mask)[1:]] for mask in (lv, rv))
    return models.framing.view(lv_points, rv_points)
