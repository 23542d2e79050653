"""The shipped networks on a heart whose geometry is known. These check geometry, not accuracy."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from pipeline.analyse import analyse
from pipeline.data.phantom import Phantom
from pipeline.geometry.heart import reversed_stack
from pipeline.motion.tracking import track, tracked_slices
from pipeline.short_axis.outline import outline
from pipeline.stopwatch import Stopwatch
from pipeline.types import LV, RV, Flag
from tests.support.studies import SMALL, analyse_cine

HEARTS = {
    "usual": Phantom(phases=2),
    "dilated": Phantom(phases=2, slices=11, radius_mm=33, length_mm=90, contraction=0.25, seed=1),
    "thick": Phantom(phases=2, radius_mm=24, wall_mm=12, contraction=0.65, pixel_mm=1.3, seed=2),
}


@pytest.fixture(scope="module", params=HEARTS)
def measured(request, models):
    return HEARTS[request.param], analyse_cine(HEARTS[request.param].cine(), models)


def mid_wall_radii(phantom, slices):
    depths = phantom.depths_mm[slices]
    ed = np.array([phantom.cavity_radius_mm(depth) + phantom.wall_mm / 2 for depth in depths])
    es = [phantom.moved_radius_mm(r, d, phantom.es_phase) for r, d in zip(ed, depths, strict=True)]
    return ed, np.array(es)


def test_the_formula_for_the_volume_agrees_with_the_drawn_cavity():
    phantom = Phantom(slices=42, slice_spacing_mm=2, pixel_mm=1)
    for phase in (0, phantom.es_phase):
        drawn_ml = (phantom.labels(phase) == LV).sum() * 2 / 1000
        assert drawn_ml == pytest.approx(phantom.lv_volume_ml(phase), rel=0.01)


def test_volume_and_ejection_fraction(measured):
    phantom, analysis = measured
    assert analysis.result.values["lv_edv_ml"] == pytest.approx(phantom.edv_ml, rel=0.1)
    assert analysis.result.values["lv_ef_percent"] == pytest.approx(phantom.ef_percent, abs=5)


def test_wall_thickness(measured):
    phantom, analysis = measured
    assert analysis.result.segments["thickness_mm"][:12] == pytest.approx(
        [phantom.wall_mm] * 12, abs=1
    )
    assert np.mean(analysis.result.segments["thickness_mm"]) == pytest.approx(
        phantom.wall_mm, abs=1
    )
    assert analysis.result.values["lv_max_wall_mm"] == pytest.approx(phantom.wall_mm, abs=1.5)


def test_peak_circumferential_strain(measured):
    phantom, analysis = measured
    ed, es = mid_wall_radii(phantom, sorted(analysis.wall_paths))
    strain = analysis.result.values["lv_circumferential_strain_percent"]
    assert strain == pytest.approx(100 * (es.sum() / ed.sum() - 1), abs=3)


def test_the_flow_follows_the_known_motion(models):
    phantom = HEARTS["usual"]
    with torch.inference_mode():
        heart = outline(phantom.cine(), models, Stopwatch())
        slices = tracked_slices(heart)
        offsets = track(heart, slices, models).middle_mm - phantom.centre_mm
    ed, es = mid_wall_radii(phantom, slices)
    true = offsets[0] * (es / ed)[:, None, None]
    assert np.linalg.norm(true - offsets[0], axis=-1).mean() > 6
    assert np.linalg.norm(offsets[1] - true, axis=-1).mean() < 1.5


def test_the_phases_the_atria_and_the_curve(analysis):
    assert (analysis.ed_phase, analysis.es_phase) == (0, SMALL.es_phase)
    assert not analysis.labels[:, 0].any()
    true = [SMALL.lv_volume_ml(phase) for phase in range(SMALL.phases)]
    assert analysis.result.curves["lv_volume_ml"] == pytest.approx(true, abs=0.1 * SMALL.edv_ml)
    assert analysis.result.flags == ()


def turned(cine, transposed, flipped):
    pixels, axes = cine.pixels, cine.orientation
    if flipped:
        pixels, axes = pixels[:, :, ::-1], axes * [[1], [-1], [1]]
    if transposed:
        pixels, axes = pixels.swapaxes(2, 3), axes[[0, 2, 1]]
    return replace(cine, pixels=pixels, orientation=axes)


@pytest.mark.parametrize("apex_first", [False, True])
@pytest.mark.parametrize("quarter_turns", [0, 1, 2, 3])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(("angle", "segment"), [(150, 12), (-90, 10)])
def test_a_still_wall_shows_in_its_aha_segment(
    angle, segment, mirrored, quarter_turns, apex_first, models
):
    cine = turned(replace(SMALL, phases=2, still_angle=angle).cine(), False, mirrored)
    for _ in range(quarter_turns):
        cine = turned(cine, True, True)
    analysis = analyse_cine(reversed_stack(cine) if apex_first else cine, models)
    segments = analysis.result.segments
    assert 7 + np.argmin(segments["thickening_percent"][6:12]) == segment
    assert 7 + np.argmin(analysis.withheld_segments["radial_strain_percent"][6:12]) == segment


def test_the_order_of_the_slices_changes_no_value(models):
    cine = replace(SMALL, phases=2).cine()
    one, other = (analyse_cine(each, models) for each in (cine, reversed_stack(cine)))
    assert (one.result.cine.base_first, other.result.cine.base_first) == (True, False)
    assert (one.result.values, one.result.intervals) == (
        other.result.values,
        other.result.intervals,
    )
    assert np.array_equal(one.labels, other.labels[:, ::-1])


def test_an_even_wall_of_usual_size_and_strength_matches_no_pattern(analysis):
    assert (analysis.result.diagnosis.label, analysis.result.diagnosis.runner_up) == ("NOR", None)


def test_the_cascade_takes_the_reports_own_numbers(analysis):
    values, features = analysis.result.values, analysis.result.features
    assert features["rv_ef"] == pytest.approx(values["rv_ef_percent"] / 100)
    assert features["lv_ef"] == pytest.approx(values["lv_ef_percent"] / 100)
    assert features["lv_esv"] == pytest.approx(values["lv_esv_ml_m2"], abs=0.1)
    assert features["max_thickness"] == values["lv_max_wall_mm"]


def test_motion_features_are_the_same_with_two_phases_and_with_all(cine, analysis, models):
    pair = replace(cine, pixels=cine.pixels[[0, SMALL.es_phase]], phase_times_ms=None)
    found = analyse_cine(pair, models).result.features
    for name in ("rmd", "tmd", "es_thickness_spread"):
        assert found[name] == pytest.approx(analysis.result.features[name], rel=0.05)


def test_the_volumes_are_the_labelled_voxels_and_the_stated_cut(cine, analysis):
    voxel_ml, result = np.prod(cine.spacing_mm) * cine.slice_spacing_mm / 1000, analysis.result
    for side, code in (("lv", LV), ("rv", RV)):
        counted = (analysis.labels == code).sum((1, 2, 3)) * voxel_ml
        curve = counted + result.bases[side].cut_ml["cavity"]
        assert result.curves[f"{side}_volume_ml"] == pytest.approx(curve, abs=0.06)


def test_segmental_strain_is_withheld_with_its_reason(analysis):
    assert set(analysis.result.segments["circumferential_strain_percent"]) == {None}
    assert "whole wall" in analysis.result.withheld["circumferential_strain_percent"]


def test_a_prospectively_gated_cine_keeps_its_numbers_and_has_no_filling_rate(models):
    whole = replace(SMALL, phases=20).cine()
    short = replace(whole, pixels=whole.pixels[:17], phase_times_ms=whole.phase_times_ms[:17])
    expected, found = (analyse_cine(cine, models).result for cine in (whole, short))
    assert found.lv["ef_percent"] == pytest.approx(expected.lv["ef_percent"], abs=1)
    assert found.lv["peak_ejection_ml_s"] == pytest.approx(
        expected.lv["peak_ejection_ml_s"], rel=0.1
    )
    assert (found.lv["peak_filling_ml_s"], [flag.code for flag in found.flags]) == (
        None,
        ["open_cycle"],
    )


def test_a_heart_on_the_right_side_gets_volumes_only(exam, analysis, models):
    found = analyse(replace(exam, flags=(Flag("right_sided_heart", ""),)), models).result
    assert (found.lv, found.diagnosis.label) == (analysis.result.lv, None)
    assert set(found.segments["thickness_mm"]) == {None}
