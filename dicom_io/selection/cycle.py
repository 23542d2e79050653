"""The beat in the images themselves: its length where the headers cannot tell, and its phases."""

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline

from dicom_io.reading.grid import Floats

Images = NDArray[np.float32]
ALIKE, UNLIKE = 0.15, 0.5
"""On the scale of `unlikeness`. The ends of a retrospectively gated cine are at most 0.11 apart."""


def unlikeness(slices: list[Images]) -> Floats:
    """Of phases that are 1, 2, ... apart: 0 for neighbours, and 1 at the most unlike."""
    count = min(map(len, slices))
    squares = np.zeros((count, count))
    for images in slices:
        vectors = images[:count, ::2, ::2].reshape(count, -1).astype(np.float64)
        products = vectors @ vectors.T
        squares += np.add.outer(products.diagonal(), products.diagonal()) - 2 * products
    by_lag = np.array([squares.diagonal(lag).mean() for lag in range(1, count)])
    return np.asarray((by_lag - by_lag[0]) / (by_lag.max() - by_lag[0] or 1))


def phases_in_beat(by_lag: Floats) -> int | None:
    """The lag at which the images come round again, if they then go on into another beat."""
    apart = np.logical_or.accumulate(by_lag > UNLIKE)
    lowest = np.minimum.accumulate(np.where(apart, by_lag, np.inf))
    again = (lowest < ALIKE) & (by_lag > lowest + ALIKE)
    return int(lowest[: again.argmax()].argmin()) + 1 if again.any() else None


def resampled(images: Images, count: int) -> tuple[Images, list[int]]:
    """A beat in `count` phases, and the nearest image to each.

    The spline is cubic: nearest images make the peak rates read high, and linear blends low.
    """
    own = len(images)
    places = np.arange(count) * own / count
    if own != count:
        spline = CubicSpline(range(own + 1), np.eye(own)[[*range(own), 0]], bc_type="periodic")
        images = np.tensordot(spline(places).astype(np.float32), images, axes=1)
    return images, (places.round().astype(int) % own).tolist()
