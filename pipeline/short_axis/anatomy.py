"""Anatomical rules that a network looking at three slices of one phase cannot apply.

Labels are `[phase, slice, row, column]` and are changed in place.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pipeline.geometry.heart import FULL_CYCLE_PHASES
from pipeline.geometry.labels import Labels, areas
from pipeline.types import LV, MYOCARDIUM, RV

MAX_VALVE_TRAVEL_MM = 22.0
RV_VALVE_OFFSET_MM = 10.0
CERTAIN_DOUBT = 0.075
ATRIAL_DOUBT = 0.2
APICAL_DOUBT = 0.15
SWITCH_STEP = 0.3
"""A slice whose area changes by this share of its peak between two phases has switched."""

_FACES_IN_SPACE = np.zeros((3, 3, 3, 3), bool)
_FACES_IN_SPACE[1] = ndimage.generate_binary_structure(3, 1)
_FACES_IN_PLANE = _FACES_IN_SPACE & (np.arange(3) == 1)[:, None, None]


def _strays(mask: NDArray[np.bool_], *, per_slice: bool) -> NDArray[np.intp]:
    """Flat indices of all but the largest piece of each phase, or of each image."""
    pieces, count = ndimage.label(mask, _FACES_IN_PLANE if per_slice else _FACES_IN_SPACE)
    where = np.flatnonzero(mask)
    piece = pieces.ravel()[where]
    sizes = np.bincount(piece, minlength=count + 1)
    owner = np.full(count + 1, -1)
    owner[piece] = where // np.prod(mask.shape[2 if per_slice else 1 :])
    order = np.lexsort((sizes, owner))
    largest = np.zeros(count + 1, bool)
    largest[order[np.append(np.diff(owner[order]) != 0, True)]] = True
    return np.asarray(where[~largest[piece]])


def remove_strays(labels: Labels) -> None:
    """Each ventricle is one piece, and each image has one LV cavity."""
    labels.flat[_strays(labels >= MYOCARDIUM, per_slice=False)] = 0
    labels.flat[_strays(labels == RV, per_slice=False)] = 0
    labels.flat[_strays(labels == LV, per_slice=True)] = MYOCARDIUM


def is_base_first(labels: Labels, levels: NDArray[np.float32]) -> bool:
    """Whether the levels that the segmenter read rise along the stack."""
    weights = np.where(np.isnan(levels), 0, areas(labels, LV))
    index = np.arange(labels.shape[1])
    centred = index - (weights * index).sum() / max(weights.sum(), 1)
    return bool((weights * centred * np.nan_to_num(levels)).sum() >= 0)


@dataclass(frozen=True)
class _Beat:
    """The cycle as the slices well below the valves show it."""

    filling: NDArray[np.float64]
    """Per phase: 1 at end-diastole, 0 at end-systole."""
    emptied: float
    """Their ejection fraction."""
    top: int
    """The most basal of them."""

    def at_ed(self, series: NDArray[np.number]) -> NDArray[np.float64]:
        return self._typical(series, self.filling)

    def at_es(self, series: NDArray[np.number]) -> NDArray[np.float64]:
        return self._typical(series, 1 - self.filling)

    def _typical(
        self, series: NDArray[np.number], near: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        count = max(3, len(near) // 5) if len(near) >= FULL_CYCLE_PHASES else 1
        return np.asarray(np.median(series[np.argsort(-near, kind="stable")[:count]], axis=0))


def _beat(cavity: NDArray[np.int64]) -> _Beat:
    usual = np.quantile(cavity, 0.75, axis=0)
    (present,) = (usual >= 0.15 * usual.max()).nonzero()
    top = int(present[0] + 0.35 * len(present))
    volume = cavity[:, top:].sum(1)
    swing = max(int(np.ptp(volume)), 1)
    return _Beat((volume - volume.min()) / swing, swing / max(int(volume.max()), 1), top)


def _first_ventricular_slice(
    cavity: NDArray[np.int64], doubt: NDArray[np.float32], beat: _Beat, spacing_mm: float
) -> int:
    """Walk up from mid-ventricle to the first slice that behaves like an atrium.

    An atrium fills while the ventricle empties, and the valves travel only so far.
    """
    ed, es = beat.at_ed(cavity), beat.at_es(cavity)
    doubt = np.nan_to_num(doubt, nan=1)
    unsure, certain = beat.at_ed(doubt) > ATRIAL_DOUBT, np.median(doubt, axis=0) < CERTAIN_DOUBT
    travel_mm = 0.0
    for index in range(beat.top - 1, -1, -1):
        if travel_mm or es[index] < 0.25 * ed[index]:
            travel_mm += spacing_mm
        fills = es[index] > ed[index] * (1.15 - 0.25 * beat.emptied)
        small = ed[index] < (0.45 if unsure[index] else 0.2) * ed[index + 1 :].max()
        # An odd slice at or below a certain ventricle is a fault, for the quality checks to find.
        if (fills or small or travel_mm > max(MAX_VALVE_TRAVEL_MM, spacing_mm)) and not (
            certain[: index + 1] & (ed[: index + 1] > 0.35 * ed.max())
        ).any():
            return index + 1
    return 0


def _fade(images: Labels, codes: tuple[int, ...], beat: _Beat, rank: NDArray[np.float64]) -> None:
    """Let one slice leave a ventricle in step with emptying, as the valve plane crosses it.

    The last of `codes` is the cavity. Pixels of high `rank` stay longest.
    """
    area = areas(images, codes[-1])
    if np.abs(area - np.roll(area, 1)).max() <= SWITCH_STEP * area.max():
        return
    full, empty = float(beat.at_ed(area)), float(beat.at_es(area))
    if empty < 0.25 * full:
        empty = 0
    found, phases = images.copy(), np.arange(len(images))
    for phase, target in enumerate((empty + (full - empty) * beat.filling).round().astype(int)):
        if 0.85 * target <= area[phase] <= 1.15 * target:
            continue
        images[phase][np.isin(images[phase], codes)] = 0
        if target:
            apart = np.abs((phases - phase + len(phases) / 2) % len(phases) - len(phases) / 2)
            donor = found[np.lexsort((-area, np.where(area >= target, apart, np.inf)))[0]]
            lowest = np.sort(rank[donor == codes[-1]])[-target:][0]
            kept = np.isin(donor, codes) & (rank >= lowest)
            kept &= (images[phase] == 0) | (codes[-1] == LV)
            images[phase][kept] = donor[kept]


def settle_apex(labels: Labels, doubt: NDArray[np.float32]) -> None:
    """Clear what the network half sees past the apex. The base comes first.

    Toward the apex, each section of the LV lies within the last. One that does not is kept only
    if the network is sure of it, as it is of an aneurysm or of a slice shifted by breathing.
    """
    for stack, unsure in zip(labels, ~(doubt <= APICAL_DOUBT), strict=True):
        lv = stack >= MYOCARDIUM
        for index in range(int(areas(stack, LV).argmax()) + 2, len(stack)):
            within = np.count_nonzero(lv[index] & lv[index - 1])
            if unsure[index] and within < 0.7 * np.count_nonzero(lv[index]):
                stack[index:][lv[index:]] = 0
                break


def settle_base(
    labels: Labels,
    doubt: NDArray[np.float32],
    *,
    slice_spacing_mm: float,
    lateral: NDArray[np.float64],
) -> None:
    """Clear the atria, and keep basal slices from switching on and off. The base comes first.

    `lateral` is an image that rises from the RV toward the LV's free wall, which is the last
    part of a basal slice to leave the ventricle.
    """
    cavity = areas(labels, LV)
    if not cavity.any():
        return
    beat = _beat(cavity)
    first = _first_ventricular_slice(cavity, doubt, beat, slice_spacing_mm)
    labels[:, :first] = 0
    if len(labels) < FULL_CYCLE_PHASES:
        return
    for index in range(first, beat.top):
        _fade(labels[:, index], (MYOCARDIUM, LV), beat, lateral)
    # The tricuspid valve lies nearer the apex than the mitral, and travels farther.
    for images in labels[
        :, first : beat.top + round(RV_VALVE_OFFSET_MM / slice_spacing_mm)
    ].swapaxes(0, 1):
        _fade(images, (RV,), beat, ndimage.gaussian_filter((images == RV).mean(0), 3))
