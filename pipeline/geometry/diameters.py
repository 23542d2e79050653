"""The LV's inner diameter, where a reader would put the caliper."""

import numpy as np

from pipeline.geometry.wall import ANGLES, RAYS, Wall

CALIPER_RADIANS = np.pi / 12
"""Diameters this close to the line are averaged, so that one trabecula does not count."""


def diameter_mm(wall: Wall) -> float:
    """From mid-septum to the lateral wall, on the last basal slice: at the papillary tips."""
    row = max(int(np.count_nonzero(wall.thirds == 0)) - 1, 0)
    widths_mm = wall.inner_mm[row] + np.roll(wall.inner_mm[row], RAYS // 2)
    near = np.cos(ANGLES - sum(wall.insertions) / 2) >= np.cos(CALIPER_RADIANS)
    return float(widths_mm[near].mean())
