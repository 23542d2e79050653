"""Chooses end-diastole and end-systole from a ventricle's volume in each phase."""

import numpy as np
from scipy import ndimage

from pipeline.geometry.heart import FULL_CYCLE_PHASES
from pipeline.geometry.wall import Floats
from pipeline.types import Cine

SMOOTHING = 0.7 / 30
"""A Gaussian's width, as a share of the cycle."""
ED_PLATEAU, ES_PLATEAU = 0.03, 0.01
"""How far from the extreme a volume may lie, as a share of the stroke volume."""


WHOLE_BEAT = 0.95
"""Of the stated beat, the share that phases cover if they were not cut short: headers round."""
SHARED_PHASE = 0.03
"""The RV is measured at the LV's phase if that costs no more of its stroke volume than this."""


def smoothed(curve: Floats, *, closed: bool) -> Floats:
    mode = "wrap" if closed else "nearest"
    return np.asarray(ndimage.gaussian_filter1d(curve, SMOOTHING * len(curve), mode=mode))


def is_closed(cine: Cine, volumes: Floats) -> bool:
    """Whether the first phase follows the last. Prospective gating stops before the beat's end."""
    if len(volumes) == 2:
        return True
    if (
        cine.cycle_ms
        and cine.phase_ms
        and cine.phase_ms * len(volumes) < WHOLE_BEAT * cine.cycle_ms
    ):
        return False
    # A heart's step from one phase to the next is not much larger than the steps beside it.
    beside = np.abs(np.diff(volumes))[[0, -1]].max()
    return bool(abs(volumes[0] - volumes[-1]) <= beside + 2 * np.ptp(volumes) / len(volumes))


def _end_of_peak(curve: Floats, plateau: float, *, closed: bool) -> int:
    peak = int(curve.argmax())
    onward = np.roll(curve, -peak) if closed else np.r_[curve[peak:], -np.inf]
    left = onward < curve[peak] - plateau * np.ptp(curve)
    return (peak + max(int(left.argmax()) - 1, 0)) % len(curve)


def ed_and_es(volumes: Floats, *, closed: bool = True) -> tuple[int, int]:
    """The last phase before the ventricle starts to empty, and the last before it starts to fill.

    The volume is flat while both valves are shut, so its very extreme is set by noise.
    """
    curve = smoothed(volumes, closed=closed)
    # An open cycle starts at the R wave, and has no plateau before it.
    ed = _end_of_peak(curve, ED_PLATEAU, closed=True) if closed else int(curve.argmax())
    return ed, _end_of_peak(-curve, ES_PLATEAU, closed=closed)


def rv_ed_and_es(volumes: Floats, lv_phases: tuple[int, int], *, closed: bool) -> tuple[int, int]:
    """Its own, as in bundle branch block, where it does not rest when the LV does."""
    if len(volumes) < FULL_CYCLE_PHASES:
        return lv_phases
    curve = smoothed(volumes, closed=closed)
    ed, es = (
        shared if abs(curve[shared] - curve[own]) <= SHARED_PHASE * np.ptp(curve) else int(own)
        for own, shared in zip((curve.argmax(), curve.argmin()), lv_phases, strict=True)
    )
    return ed, es
