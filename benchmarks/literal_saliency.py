"""Atehortúa 2022, equations 4 to 13, written directly with SciPy and scikit-image.

It is the yardstick for the speed of the fast form, and the tests' oracle for its values.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.segmentation import slic

Array = NDArray[np.float64]
KERNEL = np.array([1, 4, 6, 4, 1]) / 16


def pyramid_level(frames: Array, octave: int) -> Array:
    if octave < 0:
        larger = np.zeros((*frames.shape[:2], 2 * frames.shape[2], 2 * frames.shape[3]))
        larger[..., ::2, ::2] = 4 * frames
        frames = larger
    for _ in range(abs(octave)):
        for axis in (2, 3):
            frames = ndimage.convolve1d(frames, KERNEL, axis=axis, mode="mirror")
        frames = frames if octave < 0 else frames[..., ::2, ::2]
    return frames


def slic_regions(volume: Array, _: int) -> NDArray[np.intp]:
    count = max(1, round(volume.size / 7**3))
    regions: NDArray[np.intp] = slic(
        volume, count, 0.1, channel_axis=None, enforce_connectivity=False
    )
    return regions


def saliency(
    frames: Array, target: int, partition: Callable[[Array, int], NDArray[np.intp]] = slic_regions
) -> Array:
    total = np.zeros(frames.shape[1:])
    for octave in (-1, 0, 1, 2, 3):
        level = pyramid_level(frames, octave)
        across, down = (
            ndimage.gaussian_filter(level, 3, order, axes=(2, 3)) for order in ((0, 1), (1, 0))
        )
        regions = partition(level[target], octave)
        energy = np.zeros(regions.max() + 1)
        for angle in np.radians(np.arange(0, 360, 45)):
            oriented = np.cos(angle) * across + np.sin(angle) * down
            oriented -= oriented.min(axis=(1, 2, 3), keepdims=True)
            oriented /= oriented.max(axis=(1, 2, 3), keepdims=True)
            for other in oriented:
                energy += np.bincount(regions.ravel(), np.square(oriented[target] - other).ravel())
        rows, columns = (
            np.arange(total.shape[a]) * regions.shape[a] // total.shape[a] for a in (1, 2)
        )
        total += energy[regions][:, rows][:, :, columns]
    return total / 5
