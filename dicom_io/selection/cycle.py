"""The beat in the images themselves: its length where the headers cannot tell, and its phases."""

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.spatial.distance import pdist, squareform

from dicom_io.reading.grid import Floats
from dicom_io.selection.loops import MIN_CYCLE_SHARE, MIN_PHASES, SAME_BEAT, Loop
from pipeline.types import Refusal

Images = NDArray[np.float32]
ALIKE, UNLIKE = 0.15, 0.5
"""On the scale of `unlikeness`. The ends of a retrospectively gated cine are at most 0.11 apart."""


def unlikeness(slices: list[Images]) -> Floats:
    """Of phases that are 1, 2, ... apart: 0 for neighbours, and 1 at the most unlike of the
    first half of the lags. Longer ones rest on too few pairs to set the scale."""
    vectors = (images[:, ::2, ::2].reshape(len(images), -1) for images in slices)
    squares = squareform(sum(pdist(phases, "sqeuclidean") for phases in vectors))
    by_lag = np.array([squares.diagonal(lag).mean() for lag in range(1, len(squares))])
    return np.asarray((by_lag - by_lag[0]) / (by_lag[: len(squares) // 2].max() - by_lag[0] or 1))


def one_beat(loop: Loop, by_lag: Floats) -> Loop:
    """Where the trigger times do not bear a stated rate out, the images say what the beat is."""
    covered_ms, stated_ms = loop.covered_ms, loop.gating.stated_ms or 0
    if loop.beat_ms != stated_ms:
        apart = np.logical_or.accumulate(by_lag > UNLIKE)
        lowest = np.minimum.accumulate(np.where(apart, by_lag, np.inf))
        goes_on = (lowest < ALIKE) & (by_lag > lowest + ALIKE)  # came round, into another beat
        if goes_on.any() and (count := int(lowest[: goes_on.argmax()].argmin()) + 1) >= MIN_PHASES:
            return loop.as_beat(count)
    if 0 < SAME_BEAT * covered_ms < stated_ms:
        technique = loop.first.header.text("CardiacSynchronizationTechnique")
        if by_lag[-1] <= ALIKE and technique != "PROSPECTIVE":
            return loop.as_beat(len(loop.phases))
        if loop.gating.retrospective or covered_ms < MIN_CYCLE_SHARE * stated_ms:
            cause = f"The phases cover {covered_ms:.0f} ms of a {stated_ms:.0f} ms beat"
            raise Refusal("partial_cycle", f"{cause}, and do not close it. Send the whole cycle.")
    return loop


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
