"""STSalmap, the spatio-temporal saliency map (Atehortúa 2022, section 4.2)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from pipeline.geometry.view import View
from pipeline.geometry.wall import Floats, Wall, segment_means
from pipeline.motion.sums import sums_by
from pipeline.motion.supervoxels import supervoxels
from pipeline.types import MYOCARDIUM

PIXEL_MM = 1.5
"""The paper's filters are sized in pixels, and its images have about this spacing."""
SIGMA = 3.0
OCTAVES = (-1, 0, 1, 2, 3)
"""One finer level, the original, and three coarser ones."""
PYRAMID_KERNEL = np.array([0.0625, 0.25, 0.375, 0.25, 0.0625])


@dataclass(frozen=True)
class Variant:
    """The defaults are the paper's."""

    octaves: tuple[int, ...] = OCTAVES
    region_mean: bool = False
    """Average eq. 11 over a region's voxels, instead of summing it."""


def saliency_view(heart: View) -> View:
    """The heart's view with pixels of a fixed size, and sides that halve three times."""
    rows, columns = (8 * round(side * heart.pixel_mm / PIXEL_MM / 8) for side in heart.shape)
    return replace(heart, pixel_mm=PIXEL_MM, shape=(rows, columns))


@cache
def _operators(length: int, octave: int, device: torch.device) -> tuple[Tensor, ...]:
    """Matrices that take one axis to a pyramid level: plain, smoothed and differentiated."""
    level = np.eye(length)
    for _ in range(-octave):
        spread = np.zeros((2 * len(level), length))
        spread[::2] = level
        level = ndimage.convolve1d(spread, 2 * PYRAMID_KERNEL, axis=0, mode="mirror")
    for _ in range(octave):
        level = ndimage.convolve1d(level, PYRAMID_KERNEL, axis=0, mode="mirror")[::2]
    filtered = [ndimage.gaussian_filter1d(level, SIGMA, axis=0, order=order) for order in (0, 1)]
    return tuple(torch.tensor(m, dtype=torch.float32, device=device) for m in (level, *filtered))


def _oriented(volume: Tensor, octave: int) -> Tensor:
    """Min-max scaled responses at 0, 45, 90 and 135 degrees (eq. 4-6).

    The response at an angle plus 180 degrees is one minus these, so it adds the same energy.
    """
    _, smooth_rows, slope_rows = _operators(volume.shape[1], octave, volume.device)
    _, smooth_columns, slope_columns = _operators(volume.shape[2], octave, volume.device)
    responses = volume.new_empty(4, len(volume), len(smooth_rows), len(smooth_columns))
    across, diagonal, down, other_diagonal = responses
    torch.matmul(smooth_rows @ volume, slope_columns.T, out=across)
    torch.matmul(slope_rows @ volume, smooth_columns.T, out=down)
    torch.add(down, across, out=diagonal)
    torch.sub(down, across, out=other_diagonal)
    flat = responses.flatten(1)
    low, high = flat.amin(1, keepdim=True), flat.amax(1, keepdim=True)
    flat.sub_(low).div_((high - low).clamp(min=1e-12))
    return responses


def change_energy(frames: Tensor, targets: Sequence[int], octave: int) -> Tensor:
    """Per voxel, the squared change from each target to all frames, over all orientations.

    Eq. 11-12 in one pass: with differences `d` from any one frame, the sum over frames of
    `(d_t - d)^2` is `N d_t^2 - 2 d_t sum(d) + sum(d^2)`.
    """
    origin = _oriented(frames[targets[0]], octave)
    total, squares = torch.zeros_like(origin), torch.zeros_like(origin)
    for index, frame in enumerate(frames):
        if index != targets[0]:
            change = _oriented(frame, octave).sub_(origin)
            squares.addcmul_(change, change)
            if len(targets) > 1:
                total.add_(change)
    energies = [squares.sum(0)]
    for target in targets[1:]:
        change = _oriented(frames[target], octave).sub_(origin)
        energies.append((squares + change * (len(frames) * change - 2 * total)).sum(0))
    return 2 * torch.stack(energies)


def level_regions(volume: Tensor, octave: int) -> Tensor:
    rows, columns = (_operators(side, octave, volume.device)[0] for side in volume.shape[1:])
    return supervoxels(rows @ volume @ columns.T)


def saliency_maps(frames: Tensor, targets: Sequence[int], variant: Variant | None = None) -> Tensor:
    """Eq. 13 for each target frame of `[frame, slice, row, column]`."""
    variant = variant or Variant()
    maps = frames.new_zeros(len(targets), *frames.shape[1:])
    for octave in variant.octaves:
        energies = change_energy(frames, targets, octave)
        for salient, target, energy in zip(maps, targets, energies, strict=True):
            regions = level_regions(frames[target], octave)
            sums = sums_by(regions.flatten(), energy.flatten(), int(regions.max()) + 1)
            if variant.region_mean:
                sums = sums / torch.bincount(regions.flatten()).clamp(min=1)
            salient += functional.interpolate(sums[regions][None], frames.shape[2:])[0]
    return maps / len(variant.octaves)


def ed_and_es_maps(
    images: Tensor, ed_phase: int, es_phase: int, variant: Variant | None = None
) -> Tensor:
    """At ED from the frames of diastole, and at ES from those of systole (section 5.5.1)."""

    def ending_at(first: int, last: int) -> Tensor:
        phases = (first + torch.arange((last - first) % len(images) + 1)) % len(images)
        return saliency_maps(images[phases], [len(phases) - 1], variant)

    return torch.cat([ending_at(es_phase, ed_phase), ending_at(ed_phase, es_phase)])


@dataclass(frozen=True)
class WallSaliency:
    """Saliency at each myocardial pixel, with the part of the wall that the pixel is in."""

    values: Floats
    regions: NDArray[np.intp]
    segments: NDArray[np.intp]

    def dispersion(self) -> tuple[Floats, Floats]:
        """Coefficient of variation in the four regions, and in the 16 AHA segments."""
        return self._variation(self.regions, 4), self._variation(self.segments, 16)

    def _variation(self, parts: NDArray[np.intp], count: int) -> Floats:
        mean, square = segment_means(np.stack([self.values, self.values**2]), parts, count)
        spread = np.sqrt(np.maximum(square - mean**2, 0))
        return np.asarray(spread / np.where(mean > 0, mean, math.nan))


def wall_saliency(
    saliency: NDArray[np.float32],
    labels: NDArray[np.uint8],
    wall: Wall,
    spacing_mm: tuple[float, float],
) -> WallSaliency:
    muscle = labels[wall.slices] == MYOCARDIUM
    where = np.argwhere(muscle)
    angles = wall.compass.angles(where[:, 1:] * spacing_mm - wall.centres_mm[where[:, 0]])
    return WallSaliency(
        saliency[wall.slices][muscle].astype(np.float64),
        wall.regions(angles),
        wall.aha_segments(wall.thirds[where[:, 0]], angles),
    )
