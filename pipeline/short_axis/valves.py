"""Fits each ventricle's valve plane to what the segmenter read in every phase.

The plane moves from one position in the full heart to another in the empty heart, in step with the
emptying of the mid-ventricle. Each basal image votes on which side of it the plane lies, so a slice
that leaves the ventricle midway through systole places it to a fraction of a slice.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from pipeline.geometry.valve import Valve, slab_faces_mm
from pipeline.geometry.wall import Floats
from pipeline.short_axis.phases import smoothed

CANDIDATES_PER_SLICE = 12
MAX_EXCURSION_MM = 35.0
"""Past any healthy tricuspid valve, which travels about 24 mm, and farther than the mitral."""
LOOKS = 2
"""A cycle weighs as much as ED and ES alone, whose votes were calibrated: phases share errors."""
SAME_FILLING = 0.1
"""Phases that differ by less, as a share of the stroke, share a vote."""


def middle_of(cavity_mm2: Floats) -> slice:
    """The middle two fifths of a ventricle: clear of the valve, and of the apex's blur."""
    usual = np.quantile(cavity_mm2, 0.75, axis=0)
    (present,) = (usual >= 0.15 * usual.max()).nonzero()
    first, last = np.quantile(present, [0.3, 0.7]).round().astype(int).tolist()
    return slice(first, last + 1)


def emptied_share(middle_mm2: Floats, *, closed: bool) -> Floats:
    """From 0 in the fullest phase to 1 in the emptiest."""
    curve = smoothed(middle_mm2, closed=closed)
    return np.asarray((curve.max() - curve) / max(float(np.ptp(curve)), 1))


def _phase_weights(emptied: Floats) -> Floats:
    """Even over the stroke, so that neither the number of phases nor a long diastole matters."""
    crowding = np.exp(-0.5 * np.square((emptied[:, None] - emptied) / SAME_FILLING)).sum(1)
    return np.asarray(1 / crowding / (1 / crowding).sum())


def slice_signs(
    cavity_mm2: Floats, below_valve: NDArray[np.float32], emptied: Floats
) -> dict[str, Floats]:
    """What tells ventricle from atrium in each image, as `[phase, slice]`."""
    usual = cavity_mm2[:, middle_of(cavity_mm2)].mean(1, keepdims=True) + 1
    full, growth = np.linalg.lstsq(np.c_[np.ones_like(emptied), emptied], cavity_mm2)[0]
    return {
        "segmenter": np.nan_to_num(below_valve).astype(np.float64),
        "size": np.minimum(cavity_mm2 / usual, 1),
        "filling": np.broadcast_to((growth / full.clip(1)).clip(0, 1), cavity_mm2.shape),
    }


def _median(candidates_mm: Floats, chances: Floats) -> float:
    return float(np.interp(0.5, chances.cumsum() - chances / 2, candidates_mm))


def _sized(areas_mm2: Floats, sure: Floats) -> Floats:
    """An outline breaks up as its slice leaves the ventricle, so the slice below then sizes it."""
    sized = areas_mm2.copy()
    for index in reversed(range(sure.shape[1])):
        weight, below = sure[:, index], sized[:, index + 1]
        sized[:, index] = weight * areas_mm2[:, index] + (1 - weight) * below
    return sized


def fit_valve(
    areas_mm2: Mapping[int, Floats], log_odds: Floats, emptied: Floats, positions_mm: Floats
) -> Valve:
    """`log_odds` are that a reader counts each image, for the slices above the mid-ventricle."""
    count, faces_mm = log_odds.shape[1], slab_faces_mm(positions_mm)
    centres_mm = np.r_[2 * faces_mm[0] - positions_mm[0], positions_mm[: count + 1]]
    # Cell k holds the planes for which slice k is the first. All are equally likely beforehand.
    steps = (np.arange((count + 1) * CANDIDATES_PER_SLICE) + 0.5) / CANDIDATES_PER_SLICE
    candidates_mm = np.interp(steps, np.arange(count + 2), centres_mm)
    votes = np.c_[np.zeros(len(log_odds)), -log_odds.cumsum(1)]
    travel_mm = candidates_mm - candidates_mm[:, None]
    belief = np.zeros_like(travel_mm)
    for share, weight, vote in zip(emptied, _phase_weights(emptied), votes, strict=True):
        planes_mm = candidates_mm[:, None] + share * travel_mm
        by_candidate = vote.repeat(CANDIDATES_PER_SLICE)
        belief += LOOKS * weight * np.interp(planes_mm, candidates_mm, by_candidate)
    possible = (travel_mm > centres_mm[0] - centres_mm[1]) & (travel_mm < MAX_EXCURSION_MM)
    chances = np.exp(belief - belief[possible].max()) * possible
    chances /= chances.sum()
    full_mm, empty_mm = (_median(candidates_mm, chances.sum(axis)) for axis in (1, 0))
    if empty_mm < full_mm:
        full_mm = empty_mm = (full_mm + empty_mm) / 2
    means_mm = candidates_mm[:, None] + travel_mm / 2
    sure = expit(log_odds)
    return Valve(
        faces_mm=faces_mm,
        discs_ml={
            code: _sized(area, sure) * np.diff(faces_mm) / 1000 for code, area in areas_mm2.items()
        },
        positions_mm=full_mm + emptied * (empty_mm - full_mm),
        spread_mm=float(np.sqrt(np.cov(means_mm.ravel(), aweights=chances.ravel(), ddof=0))),
        chances=softmax(votes, axis=1),
    )
