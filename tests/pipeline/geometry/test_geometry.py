"""Stages that need no network, against answers from geometry."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline.data.phantom import Phantom
from pipeline.geometry.view import View, pixel_grid, resample, to_source
from pipeline.geometry.volumes import cone_volume_ml, peak_rates_ml_s
from pipeline.geometry.wall import Compass, trace_wall
from pipeline.motion.flow import follow, jacobian_determinant, middle_slices, warp
from pipeline.motion.strain import (
    radius_motion_disparity,
    segment_series,
    strain_percent,
    thickness_motion_disparity,
    track_wall,
)

RV_ON_THE_LEFT = Compass(toward_rv=math.pi, clockwise=True)
views = st.builds(
    View,
    centre_mm=st.tuples(st.floats(90, 110), st.floats(90, 110)),
    angle=st.floats(-4, 4),
    pixel_mm=st.floats(0.8, 3),
    shape=st.just((16, 24)),
)


@given(views, st.tuples(st.floats(1, 2), st.floats(1, 2)))
def test_a_ramp_survives_the_way_to_a_view_and_back(view, spacing):
    ramp = (pixel_grid((200, 200)) * torch.tensor(spacing)) @ torch.tensor([1.0, 2.0])
    seen = resample(ramp[None, None], spacing, view)
    assert torch.allclose(seen[0, 0], view.points_mm() @ torch.tensor([1.0, 2.0]), atol=0.01)
    middle = tuple(round(c / s) for c, s in zip(view.centre_mm, spacing, strict=True))
    assert float(to_source(seen, view, spacing, (200, 200))[0, 0][middle]) == pytest.approx(
        float(ramp[middle]), abs=0.01
    )


def test_cones_are_exact_for_a_cone():
    heights = np.array([0.0, 10, 25, 60])
    assert cone_volume_ml(np.pi * (heights / 2) ** 2, heights) == pytest.approx(
        np.pi * 30**2 * 60 / 3000
    )


def test_peak_rates_of_a_sine():
    curve = 100 + 40 * np.cos(np.arange(25) * 2 * np.pi / 25)
    rates = peak_rates_ml_s(curve, 32, closed=True)
    assert list(rates.values()) == pytest.approx([40 * 2 * np.pi / 0.8] * 2, rel=0.001)


def test_an_open_cycle_keeps_its_ejection_rate_and_has_no_filling_rate():
    curve = 100 + 40 * np.cos(np.arange(18) * 2 * np.pi / 25)
    rates = peak_rates_ml_s(curve, 32, closed=False)
    assert rates == pytest.approx({"peak_ejection_ml_s": 40 * 2 * np.pi / 0.8}, rel=0.03)


def test_the_slice_at_the_valve_gives_no_thickness():
    labels = Phantom().labels(0)
    labels[1] = Phantom(wall_mm=17).labels(0)[1]
    wall = trace_wall(labels, (1.5, 1.5), RV_ON_THE_LEFT)
    assert [wall.thickest_mm(), *wall.segment_thickness_mm()] == pytest.approx([8.5] * 17, abs=0.5)


def test_the_middle_slices_leave_out_a_tenth_and_a_fifth():
    assert middle_slices(
        Phantom(length_mm=100, slices=12).labels(0), skip_base=0.1, skip_apex=0.2
    ) == range(2, 9)


def test_warping_undoes_a_shift_and_a_mirror_folds():
    image = torch.rand(1, 1, 16, 16)
    shift = torch.tensor([2.0, -3.0]).view(1, 2, 1, 1).expand(1, 2, 16, 16)
    assert torch.allclose(
        warp(image.roll((2, -3), (2, 3)), shift)[..., :12, 4:], image[..., :12, 4:], atol=1e-5
    )
    mirror = (pixel_grid((16, 16)) * torch.tensor([0, -2])).permute(2, 0, 1)
    assert (jacobian_determinant(mirror) == -1).all()


@given(views)
def test_points_follow_a_flow_whatever_the_view(view):
    move_mm = torch.tensor([3.0, -1.0])
    flow = (view.axes() @ move_mm / view.pixel_mm).view(1, 1, 2, 1, 1).expand(1, 1, 2, *view.shape)
    start = np.array([[view.centre_mm]])
    assert follow(start, flow, view)[0] == pytest.approx(start + move_mm.numpy(), abs=1e-3)


def test_wall_thickness_is_finer_than_a_pixel():
    wall = trace_wall(Phantom(wall_mm=9.3).labels(0), (1.5, 1.5), RV_ON_THE_LEFT)
    assert wall.segment_thickness_mm() == pytest.approx([9.3] * 16, abs=0.35)


@pytest.mark.parametrize(
    ("degrees", "third", "segment"),
    [
        (90, 0, 1),
        (30, 0, 2),
        (-30, 0, 3),
        (-90, 1, 10),
        (-150, 1, 11),
        (150, 1, 12),
        (90, 2, 13),
        (0, 2, 14),
        (180, 2, 16),
    ],
)
def test_aha_segments_run_from_anterior_through_the_septum(degrees, third, segment):
    wall = trace_wall(Phantom().labels(0), (1.5, 1.5), RV_ON_THE_LEFT)
    assert wall.aha_segments(np.array(third), np.radians(degrees)) + 1 == segment


def test_a_uniform_shrinking_gives_its_own_strain_and_no_disparity():
    phantom = Phantom()
    wall = trace_wall(phantom.labels(0), (1.5, 1.5), RV_ON_THE_LEFT)
    view = View(centre_mm=phantom.centre_mm, angle=0.4, pixel_mm=1.3, shape=(96, 112))
    shrink = (-0.2 * (pixel_grid(view.shape) - torch.tensor([47.5, 55.5]))).permute(2, 0, 1)
    flow = torch.stack([0 * shrink, shrink])[:, None].expand(-1, 2, -1, -1, -1)
    track = track_wall(wall, [2, 4], flow, view)
    strains = strain_percent(track, 0)
    assert strains["circumferential"][-1] == pytest.approx([0, -20], abs=0.01)
    assert np.isnan(strains["radial"][12:16]).all()
    assert radius_motion_disparity(segment_series(track)[0]) == pytest.approx(0, abs=1e-3)


def test_disparities_by_hand():
    series = np.array([[[20, 10], [10, 9]], [[8, 6], [4, 5]]], float)
    assert radius_motion_disparity(series) == pytest.approx(5 / 4 - 10 / 20)
    assert thickness_motion_disparity(series) == pytest.approx(1)
