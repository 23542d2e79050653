"""Cylindrical ventricles whose valves move by known amounts, with no network."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.networks.calibration import UNCALIBRATED_SLICES
from pipeline.short_axis.valves import fit_valve, slice_signs
from pipeline.types import LV

POSITIONS_MM = np.arange(9) * 10.0
AREA_MM2 = 2000.0


def emptying(phases):
    return np.sin(np.pi * np.arange(phases) / phases) ** 2


def fitted(emptied, full_mm, empty_mm, flipped=()):
    planes_mm = full_mm + emptied * (empty_mm - full_mm)
    log_odds = np.where(POSITIONS_MM[:4] > planes_mm[:, None], 4.0, -4.0)
    for place in flipped:
        log_odds[place] *= -1
    areas = np.full((len(emptied), len(POSITIONS_MM)), AREA_MM2)
    return fit_valve({LV: areas}, log_odds, emptied, POSITIONS_MM)


@pytest.mark.parametrize(
    ("full_mm", "empty_mm", "slices"), [(-3, -1, [9, 9]), (-3, 8, [9, 8]), (4, 15, [8, 7])]
)
def test_a_sure_pair_counts_whole_slices_as_a_reader_does(full_mm, empty_mm, slices):
    volumes = fitted(emptying(2), full_mm, empty_mm).curve_ml(LV)
    assert volumes / 20 == pytest.approx(slices, abs=0.03)


@given(st.floats(-4, 9), st.floats(8, 16))
def test_the_plane_lies_within_half_a_slice_and_moves_with_the_emptying(full_mm, travel_mm):
    emptied = emptying(30)
    valve = fitted(emptied, full_mm, full_mm + travel_mm)
    assert valve.positions_mm == pytest.approx(full_mm + travel_mm * emptied, abs=5.5)
    assert (np.diff(valve.positions_mm[:16]) >= 0).all()


def test_the_moment_of_a_switch_places_the_plane_to_a_fraction_of_a_slice():
    planes = [fitted(emptying(30), full_mm, full_mm + 10).positions_mm[0] for full_mm in (2, 5, 8)]
    assert planes == pytest.approx([2, 5, 8], abs=2)


def test_a_slice_leaves_the_ventricle_without_a_step():
    assert np.abs(np.diff(fitted(emptying(30), 5, 15).curve_ml(LV))).max() < 0.15 * 20


def test_neither_a_wrong_image_nor_fewer_phases_move_the_volumes():
    def extremes(valve):
        return [f(valve.curve_ml(LV)) for f in (max, min)]

    usual = extremes(fitted(emptying(30), 5, 15))
    for emptied, flipped in (
        (emptying(30), [(1, 1)]),
        (emptying(30)[::2], []),
        (emptying(30)[:25], []),
    ):
        assert extremes(fitted(emptied, 5, 15, flipped)) == pytest.approx(usual, abs=2)


def test_a_slice_whose_outline_has_gone_is_sized_from_the_one_below():
    areas = np.full((2, len(POSITIONS_MM)), AREA_MM2)
    areas[1, 0] = 0
    valve = fit_valve({LV: areas}, np.array([[6.0, 6], [-6, 6]]), emptying(2), POSITIONS_MM)
    assert valve.discs_ml[LV][1, 0] == pytest.approx(20, abs=0.1)


def test_without_a_calibration_a_chamber_that_fills_in_systole_is_an_atrium():
    emptied = emptying(20)
    areas = AREA_MM2 * (1 - 0.5 * emptied[:, None]) * np.ones(len(POSITIONS_MM))
    areas[:, 0] = AREA_MM2 * (0.5 + 0.25 * emptied)
    log_odds = UNCALIBRATED_SLICES(slice_signs(areas, np.full(areas.shape, np.nan), emptied))
    valve = fit_valve({LV: areas}, log_odds[:, :4], emptied, POSITIONS_MM)
    assert (valve.first_slices(valve.positions_mm) == 1).all()
