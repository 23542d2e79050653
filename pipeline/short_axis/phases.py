"""Chooses end-diastole and end-systole from the LV's volume in each phase."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

SMOOTHING = 0.7 / 30
"""A Gaussian's width, as a share of the cycle."""
ED_PLATEAU, ES_PLATEAU = 0.03, 0.01
"""How far from the extreme a volume may lie, as a share of the stroke volume."""


def _end_of_peak(curve: NDArray[np.float64], plateau: float) -> int:
    peak = int(curve.argmax())
    left = np.roll(curve, -peak) < curve[peak] - plateau * np.ptp(curve)
    return (peak + max(int(left.argmax()) - 1, 0)) % len(curve)


def ed_and_es(volumes: NDArray[np.float64]) -> tuple[int, int]:
    """The last phase before the ventricle starts to empty, and the last before it starts to fill.

    The volume is flat while both valves are shut, so its very extreme is set by noise.
    """
    curve = ndimage.gaussian_filter1d(volumes, SMOOTHING * len(volumes), mode="wrap")
    return _end_of_peak(curve, ED_PLATEAU), _end_of_peak(-curve, ES_PLATEAU)
