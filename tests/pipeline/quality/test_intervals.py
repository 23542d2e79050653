from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from pipeline.analyse import analyse
from pipeline.correct import Correction, correct
from pipeline.measurements import MEASUREMENTS
from pipeline.networks.calibration import Spread
from pipeline.quality.intervals import Doubt
from pipeline.training.calibrate import fit_spread
from pipeline.types import LV, MYOCARDIUM, RV
from tests.support.studies import SMALL, analyse_cine, exam_of

PAIR = replace(SMALL, phases=2)
WITH_INTERVALS = [
    key
    for key, m in MEASUREMENTS.items()
    if m.unit in ("ml", "ml/m2", "g", "g/m2") or key.endswith("ef_percent")
]


def width(result, key):
    low, high = result.intervals[key]
    return high - low


@pytest.fixture(scope="module")
def pair(models):
    return analyse_cine(PAIR.cine(), models).result


def test_every_volume_ef_and_mass_lies_in_its_interval(pair, analysis):
    for result in (pair, analysis.result):
        for key in WITH_INTERVALS:
            low, high = result.intervals[key]
            assert low < result.values[key] < high
    assert np.divide(pair.intervals["lv_edv_ml"], pair.body["surface_m2"]) == pytest.approx(
        pair.intervals["lv_edv_ml_m2"], abs=0.3
    )


def test_the_phantoms_true_values_are_held(analysis):
    for key, true in (("lv_edv_ml", SMALL.edv_ml), ("lv_ef_percent", SMALL.ef_percent)):
        low, high = analysis.result.intervals[key]
        assert low < true < high


def test_a_whole_cine_adds_the_planes_uncertainty(pair, analysis):
    assert width(analysis.result, "lv_edv_ml") > width(pair, "lv_edv_ml") + 1


@pytest.mark.parametrize(
    "cine",
    [
        lambda: replace(PAIR, slices=7, slice_spacing_mm=16).cine(),
        lambda: replace(PAIR.cine(), spacing_mm=(1.5, 2.15)),
    ],
    ids=["wide spacing", "oval sections"],
)
def test_a_doubtful_stack_has_wider_intervals(cine, models):
    usual, doubtful = (
        analyse_cine(each.sliced(slice(1, None)), models).result for each in (PAIR.cine(), cine())
    )
    assert width(doubtful, "lv_ef_percent") > 1.2 * width(usual, "lv_ef_percent")


def test_the_key_slice_gives_the_ef_that_dropping_it_gives(models):
    exam = exam_of(PAIR.cine().sliced(slice(1, None)))
    analysis = analyse(exam, models)
    key = analysis.result.bases["lv"].key_slice
    assert (key.slice, key.ef_with_percent) == (
        0,
        pytest.approx(analysis.result.lv["ef_percent"], abs=0.3),
    )
    place = key.phase, key.slice
    dropped = {place: np.where(analysis.labels[place] == RV, RV, 0).astype(np.uint8)}
    found = correct(exam, Correction(base=analysis, ed_phase=0, es_phase=1, images=dropped), models)
    assert found.result.lv["ef_percent"] == pytest.approx(key.ef_without_percent, abs=0.11)


@pytest.mark.parametrize("side", ["lv", "rv"])
def test_the_key_slice_s_two_efs_are_those_that_a_reviewer_gets(side, exam, analysis, models):
    key = analysis.result.bases[side].key_slice
    unchanged = Correction(base=analysis, ed_phase=analysis.ed_phase, es_phase=analysis.es_phase)
    for place, ef in ((key.slice, key.ef_with_percent), (key.slice + 1, key.ef_without_percent)):
        placed = replace(unchanged, planes={side: {int(key.moment == "ES"): place}})
        assert correct(exam, placed, models).result.values[f"{side}_ef_percent"] == ef


def test_a_body_size_keeps_every_interval_and_a_contour_only_those_it_leaves_alone(
    exam, analysis, models
):
    phases = {"ed_phase": analysis.ed_phase, "es_phase": analysis.es_phase}
    same = correct(exam, Correction(base=analysis, **phases), models).result
    assert (same.values, same.intervals, same.bases) == (
        analysis.result.values,
        analysis.result.intervals,
        analysis.result.bases,
    )
    place = analysis.es_phase, 4
    smaller = np.where(analysis.labels[place] == LV, MYOCARDIUM, analysis.labels[place])
    smaller[ndimage.binary_erosion(analysis.labels[place] == LV)] = LV
    found = correct(
        exam, Correction(base=analysis, images={place: smaller}, **phases), models
    ).result
    lost = analysis.result.intervals.keys() - found.intervals.keys()
    assert {key.split("_")[1] for key in lost} == {"esv", "sv", "ef", "output"}
    assert all(key.startswith("lv") for key in lost)
    assert found.bases["lv"].cut_ml == analysis.result.bases["lv"].cut_ml
    assert (found.bases["lv"].key_slice, found.bases["rv"]) == (None, analysis.result.bases["rv"])


def test_an_open_end_widens_upward_only():
    spread = Spread(contours=0.3, base=2)
    closed, opened = (Doubt(value=150, scale=28, unseen=(0, ml)).interval(spread) for ml in (0, 20))
    assert opened == pytest.approx((closed[0], closed[1] + 20))


def test_fitted_intervals_hold_nine_in_ten_new_values():
    rng = np.random.default_rng(0)

    def drawn(count):
        doubts = [
            Doubt(value=50, scale=s, above=a) for s, a in rng.uniform((1, 0), (3, 2), (count, 2))
        ]
        return [(d, 50 + d.scale * rng.standard_t(4) + d.above * abs(rng.normal())) for d in doubts]

    spread = fit_spread(drawn(400))
    held = [
        low <= true <= high for doubt, true in drawn(4000) for low, high in [doubt.interval(spread)]
    ]
    assert np.mean(held) == pytest.approx(0.9, abs=0.03)


def with_base(analysis, side, **changes):
    bases = {**analysis.result.bases, side: replace(analysis.result.bases[side], **changes)}
    return replace(analysis, result=replace(analysis.result, bases=bases))


def test_trimming_a_slice_that_the_plane_cuts_lowers_the_volume_by_its_share(
    exam, analysis, models
):
    place, phases = (0, 1), {"ed_phase": 0, "es_phase": SMALL.es_phase}
    image, voxel_ml = analysis.labels[place].copy(), SMALL.pixel_mm**2 / 100
    base = with_base(
        analysis, "rv", cut_ml={"cavity": (-0.4 * voxel_ml * (image == RV).sum(),) * 8}
    )
    image.flat[np.flatnonzero(image == RV)[:100]] = 0
    before, after = (
        correct(exam, Correction(base=base, images=images, **phases), models).result.rv["edv_ml"]
        for images in ({}, {place: image})
    )
    assert before - after == pytest.approx(0.6 * 100 * voxel_ml, abs=0.11)


def test_the_rv_keeps_its_own_ed_until_a_reviewer_redraws_it_at_the_lvs(exam, analysis, models):
    base, image = with_base(analysis, "rv", ed_phase=7), analysis.labels[0, 3]
    for images, expected in (({}, 7), ({(0, 3): np.where(image == RV, 0, image)}, 0)):
        correction = Correction(base=base, ed_phase=0, es_phase=2, images=images)
        assert correct(exam, correction, models).result.extremes("rv") == (expected, 2)


def test_a_few_phases_hold_the_true_ef_or_give_none(models):
    cine = replace(replace(SMALL, phases=24).cine(), phase_times_ms=None)
    sparse, early = (
        analyse_cine(replace(cine, pixels=pixels), models).result
        for pixels in (cine.pixels[::7], cine.pixels[:6])
    )
    assert sparse.lv["ef_percent"] < SMALL.ef_percent - 7 < sparse.intervals["lv_ef_percent"][1] - 7
    assert early.lv["ef_percent"] is None
