"""A reviewer's valve plane, on a cylinder whose volumes are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.geometry.base import Ventricles, offered
from pipeline.types import LV, MYOCARDIUM, RV

SLICES, DISCS_ML = 6, np.array([16, 12, 8])
"""In each of three phases."""
PLACES = st.floats(0, SLICES - 1)


def cylinder():
    """It starts at the third slice, and the segmenter drew nothing above."""
    labels = np.zeros((3, SLICES, 1, 20), np.uint8)
    for phase, pixels in enumerate(DISCS_ML):
        labels[phase, 2:, 0, :pixels] = LV
    labels[:, 2:, 0, 18:] = MYOCARDIUM, RV
    return Ventricles(
        labels=labels,
        offers=offered(labels, None),
        planes={side: np.full(3, 2.0) for side in ("lv", "rv")},
        cut_ml={code: np.zeros(3) for code in (RV, MYOCARDIUM, LV)},
        voxel_ml=np.ones(SLICES),
    )


def curve_ml(ventricles, code):
    return (ventricles.labels == code).sum((1, 2, 3)) + ventricles.cut_ml[code]


@given(PLACES, PLACES)
def test_the_volume_is_that_below_the_plane_and_other_phases_follow(ed, es):
    moved = cylinder().with_plane("lv", (0, 2), {0: ed, 1: es})
    lengths = SLICES - np.array([ed, (ed + es) / 2, es])
    assert curve_ml(moved, LV) == pytest.approx(DISCS_ML * lengths, abs=0.01)
    assert curve_ml(moved, RV).tolist() == [4, 4, 4]


@given(PLACES)
def test_moving_a_plane_back_restores_its_phase(place):
    moved = cylinder().with_plane("lv", (0, 2), {1: place})
    back = moved.with_plane("lv", (0, 2), {1: 2.0})
    assert (back.labels[2] == cylinder().labels[2]).all()
    assert curve_ml(back, LV)[2] == 32
