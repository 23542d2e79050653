"""Judges whether the LV goes on above the stack.

Most stacks start at the ventricle's first slice, so the lack of an atrium says nothing.
"""

import numpy as np

from pipeline.geometry.heart import Heart
from pipeline.geometry.valve import slab_faces_mm
from pipeline.networks.calibration import OpenBase
from pipeline.networks.inputs import CONTEXT_MM


def base_signs(heart: Heart) -> dict[str, float] | None:
    """`None` if the stack reaches past the mitral valve, or a person drew the labels."""
    wall, readings, positions_mm = heart.ed_wall, heart.readings, heart.cine.slice_positions_mm
    if readings is None or wall.slices[0] > 0:
        return None
    above_mm = np.nan_to_num(readings.depths_mm - (positions_mm - slab_faces_mm(positions_mm)[0]))
    ed, es = heart.ed_phase, heart.es_phase
    levels = np.nan_to_num(readings.levels[ed, wall.slices])
    return {
        "above_ed_mm": float(above_mm[ed, 0]),
        "above_es_mm": float(above_mm[es, 0]),
        "rv_at_es": float(np.nan_to_num(readings.below_tricuspid[es, 0])),
        "lv_at_es": float(np.nan_to_num(readings.below_mitral[es, 0])),
        "level": float(levels[:2].mean() - 1 / len(levels)),
        "slenderness": heart.slenderness,
    }


def base_is_missing(heart: Heart, open_base: OpenBase) -> bool:
    signs = base_signs(heart)
    return signs is not None and bool(open_base.score(signs) >= open_base.refused_from)


def unseen_mm(heart: Heart, open_base: OpenBase) -> float:
    """How much of the LV's length may lie above the stack."""
    if (signs := base_signs(heart)) is None:
        return 0
    lengths_mm = CONTEXT_MM * np.arange(len(open_base.scores))
    return float(np.interp(open_base.score(signs), open_base.scores, lengths_mm))
