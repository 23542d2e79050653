"""The beat in the images themselves: its length where the headers cannot tell, and its phases."""

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline

from dicom_io.reading.grid import Floats
from dicom_io.selection.loops import MIN_CYCLE_SHARE, MIN_PHASES, SAME_BEAT, Loop
from pipeline.types import Refusal

Images = NDArray[np.float32]
ALIKE, CLOSED, UNLIKE = 0.15, 0.2, 0.5
"""From 0 for neighbouring phases to 1 for the most unlike. A whole beat's ends reach 0.15."""


def distances(images: Images) -> Floats:
    """Between phases that lie 1, 2, ... apart. A slice with a blank image has no say."""
    phases = images[:, ::2, ::2].reshape(len(images), -1)
    means = [np.square(phases[lag:] - phases[:-lag]).mean() for lag in range(1, len(phases))]
    return np.array(means) if np.ptp(phases, axis=1).all() else np.zeros(len(means))


def one_beat(loop: Loop, slices: list[Floats]) -> Loop:
    """By the images, given the `distances` of every slice. They overrule a rate that is stale."""
    phases, gating, covered_ms = len(loop.phases), loop.gating, loop.covered_ms
    by_lag = np.sum([own - own[0] for own in slices if len(own) == phases - 1], axis=0)
    by_lag /= by_lag[: phases // 2].max() or 1  # longer lags rest on too few pairs to set the scale
    count = round(gating.measured_ms / loop.step_ms) if gating.measured_ms and loop.outlasts else 0
    if count >= MIN_PHASES and by_lag[count - 1] <= by_lag[-1]:
        return loop.as_beat(count)
    apart = np.logical_or.accumulate(by_lag > UNLIKE)
    lowest = np.minimum.accumulate(np.where(apart, by_lag, np.inf))
    goes_on = (lowest < ALIKE) & (by_lag > lowest + ALIKE)  # came round, into another beat
    count = int(lowest[: goes_on.argmax()].argmin()) + 1 if goes_on.any() else 0
    borne_out = gating.stated_ms and not loop.outlasts  # a brighter first image also goes on
    if MIN_PHASES <= count <= (MIN_CYCLE_SHARE if borne_out else 1) * phases:
        return loop.as_beat(count)
    if gating.measured_ms or not covered_ms:
        return loop
    share = covered_ms / (gating.stated_ms or covered_ms)
    if (short := SAME_BEAT * share < 1) and by_lag[-1] <= CLOSED and not gating.prospective:
        return loop.as_beat(phases)
    if share < MIN_CYCLE_SHARE or (gating.retrospective and (short or by_lag[-1] > UNLIKE)):
        cause = f"The phases cover {covered_ms:.0f} ms, and the last is not next to the first."
        raise Refusal("partial_cycle", f"{cause} Send a cine of the whole cycle.")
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
