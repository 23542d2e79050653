"""A ventricle's base, as a reviewer moves it or redraws it. Free of torch.

Stacks start at the base. A plane's place is the number of slices above it, so 1.5 halves the
second slice. The page repeats this arithmetic in `static/review/ventricles.js`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pipeline.geometry.valve import SIDES, slab_faces_mm
from pipeline.geometry.volumes import areas
from pipeline.geometry.wall import Floats
from pipeline.types import LV, MYOCARDIUM, RV, Analysed

Labels = NDArray[np.uint8]

PARTS = {LV: "cavity", RV: "cavity", MYOCARDIUM: "myocardium"}
"""The keys of `VentricleBase.cut_ml`."""
CUT_DECIMALS = 2
"""The cuts are stored with the result, and a correction must arrive at the same volumes."""
BROKEN_UP = 0.5
"""An outline with less than this share of the cavity below it is a fragment."""


def of_side(labels: Labels, side: str) -> NDArray[np.bool_]:
    return labels == RV if side == "rv" else labels >= MYOCARDIUM


def first_slices(labels: Labels, side: str) -> NDArray[np.intp]:
    """In each phase, the first that has this ventricle's cavity."""
    return np.asarray((labels == SIDES[side][-1]).any(axis=(2, 3)).argmax(1))


def offered(labels: Labels, above_valves: Labels | None) -> Labels:
    """The outline that each slice above a valve gets if it is put in.

    It is the segmenter's, or that of the slice below where the segmenter drew a fragment or none.
    """
    offers = np.zeros_like(labels) if above_valves is None else above_valves * (labels == 0)
    for side, (*_, cavity) in reversed(SIDES.items()):
        for phase, first in enumerate(first_slices(labels, side)):
            below = labels[phase, first]
            for index in reversed(range(first)):
                own = offers[phase, index]
                if areas(own, cavity) < BROKEN_UP * areas(below, cavity):
                    own[of_side(own, side)] = 0
                    free = of_side(below, side) & (labels[phase, index] == 0)
                    own[free] = below[free]
                below = own
    return offers


def _planes(result: Analysed, side: str, labels: Labels, positions_mm: Floats) -> Floats:
    """By phase. A result that records no plane ends at the top of its first slice."""
    base = result.bases.get(side)
    if base is None or not base.plane_mm:
        return first_slices(labels, side).astype(np.float64)
    faces_mm = slab_faces_mm(positions_mm) - positions_mm[0]
    return np.asarray(np.interp(base.plane_mm, faces_mm, np.arange(len(faces_mm))))


def _cuts_ml(result: Analysed) -> dict[int, Floats]:
    """By label and phase: the reported volume less the labelled voxels'."""
    stored = {side: base.cut_ml for side, base in result.bases.items()}
    return {
        code: np.array(stored.get(side, {}).get(PARTS[code], [0] * result.cine.phases), np.float64)
        for side, codes in SIDES.items()
        for code in codes
    }


@dataclass(frozen=True, kw_only=True, eq=False)
class Ventricles:
    """The outlines on both sides of the valve planes."""

    labels: Labels
    offers: Labels
    planes: Mapping[str, Floats]
    cut_ml: Mapping[int, Floats]
    voxel_ml: Floats
    """By slice."""

    @classmethod
    def of(
        cls,
        result: Analysed,
        labels: Labels,
        above_valves: Labels | None,
        positions_mm: Floats,
        spacing_mm: Sequence[float],
    ) -> Ventricles:
        """The arrays are in the input's order of slices."""
        if not result.cine.base_first:
            labels, positions_mm = labels[:, ::-1], -positions_mm[::-1]
            above_valves = None if above_valves is None else above_valves[:, ::-1]
        return cls(
            labels=labels,
            offers=offered(labels, above_valves),
            planes={side: _planes(result, side, labels, positions_mm) for side in SIDES},
            cut_ml=_cuts_ml(result),
            voxel_ml=np.gradient(positions_mm) * np.prod(spacing_mm) / 1000,
        )

    def with_plane(
        self, side: str, phases: tuple[int, int], places: Mapping[int, float]
    ) -> Ventricles:
        """`places` are by moment: 0 is ED and 1 is ES. Other phases follow, in step with emptying.

        Where a person has placed the plane, the volume is exactly that of the outlines below it.
        """
        cavity, slices = SIDES[side][-1], np.arange(len(self.voxel_ml))
        curve_ml = areas(self.labels, cavity) @ self.voxel_ml + self.cut_ml[cavity]
        full_ml, empty_ml = curve_ml[list(phases)]
        emptied = ((full_ml - curve_ml) / max(full_ml - empty_ml, 1)).clip(0, 1)
        emptied[list(phases)] = 0, 1
        old, weights = self.planes[side], (1 - emptied, emptied)
        shifts = (weights[at] * (place - old[phases[at]]) for at, place in places.items())
        new, placed = (old + sum(shifts)).clip(0, len(slices)), sum(weights[at] for at in places)
        new[[phases[at] for at in places]] = list(places.values())

        labels, offers = self.labels.copy(), self.offers.copy()
        for phase in np.flatnonzero(placed):
            first = int(np.ceil(new[phase] - 0.5))
            for source, target, part in (
                (labels, offers, np.s_[phase, :first]),
                (offers, labels, np.s_[phase, first:]),
            ):
                moving = of_side(source[part], side)
                target[part][moving], source[part][moving] = source[part][moving], 0

        cut_ml = dict(self.cut_ml)
        for code in SIDES[side]:
            before_ml = areas(self.labels, code) * self.voxel_ml
            discs_ml = before_ml + areas(self.offers, code) * self.voxel_ml
            was_ml, now_ml = (
                (discs_ml * (slices + 1 - planes[:, None]).clip(0, 1)).sum(1)
                for planes in (old, new)
            )
            machine_ml = before_ml.sum(1) + self.cut_ml[code] - was_ml
            total_ml = now_ml + (1 - placed) * machine_ml
            cut_ml[code] = (total_ml - areas(labels, code) @ self.voxel_ml).round(CUT_DECIMALS)
        planes = {**self.planes, side: new}
        return replace(self, labels=labels, offers=offers, planes=planes, cut_ml=cut_ml)

    def redrawn(self, images: Mapping[tuple[int, int], Labels]) -> Ventricles:
        """A plane goes on cutting the same share of a first slice that is redrawn.

        Where a person has drawn or erased that slice, they have placed the base: nothing is cut.
        """
        if not images:
            return self
        labels, planes, cut_ml = self.labels.copy(), dict(self.planes), dict(self.cut_ml)
        for place, image in images.items():
            labels[place] = image
        for side, codes in SIDES.items():
            first, now_first = first_slices(self.labels, side), first_slices(labels, side)
            planes[side] = np.where(first == now_first, planes[side], now_first)
            for code in codes:
                old, new = (
                    areas(each[np.arange(len(each)), first], code) for each in (self.labels, labels)
                )
                cut = cut_ml[code]
                scaled = np.where((cut < 0) & (old != new), cut * new / old.clip(1), cut)
                cut_ml[code] = np.where(first == now_first, scaled.round(CUT_DECIMALS), 0)
        offers = self.offers * (labels == 0)
        return replace(self, labels=labels, offers=offers, planes=planes, cut_ml=cut_ml)
