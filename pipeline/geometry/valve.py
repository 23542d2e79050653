"""A valve's plane, which bounds a ventricle and cuts its basal discs.

The plane is parallel to the slices. Positions are those of a stack that starts at the base.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.geometry.wall import Floats
from pipeline.types import LV, MYOCARDIUM, RV

SIDES = {"lv": (MYOCARDIUM, LV), "rv": (RV,)}
"""The labels that each ventricle's valve bounds. The last is the cavity."""


def slab_faces_mm(positions_mm: Floats) -> Floats:
    """A slice stands for half the gap on either side."""
    widths = np.gradient(positions_mm)
    return np.asarray(positions_mm[0] - widths[0] / 2 + np.r_[0, widths.cumsum()])


@dataclass(frozen=True, kw_only=True, eq=False)
class Valve:
    faces_mm: Floats
    discs_ml: Mapping[int, Floats]
    """By label, `[phase, slice]`: what each slice adds if it lies wholly below the plane."""
    positions_mm: Floats
    """Of the plane, in each phase."""
    spread_mm: float
    """The standard deviation of its mean position."""
    chances: Floats
    """`[phase, slice]`: that a reader who sees that phase alone starts at this slice."""

    def volume_ml(self, code: int, phase: int, planes_mm: Floats | float) -> Floats:
        """Below each of these planes. Nothing is counted above the stack."""
        below = np.r_[self.discs_ml[code][phase, ::-1].cumsum()[::-1], 0]
        return np.asarray(np.interp(planes_mm, self.faces_mm, below))

    def curve_ml(self, code: int) -> Floats:
        return np.array([self.volume_ml(code, *place) for place in enumerate(self.positions_mm)])

    def first_slices(self, planes_mm: Floats) -> NDArray[np.intp]:
        """The first slice that a reader would count, who takes a slice whole or not at all."""
        return np.searchsorted((self.faces_mm[1:] + self.faces_mm[:-1]) / 2, planes_mm)
