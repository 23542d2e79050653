from dataclasses import replace

import numpy as np
import pytest
import torch

from pipeline.analyse import analyse
from pipeline.data.phantom import Phantom
from pipeline.measure import measure
from pipeline.quality import checks
from pipeline.short_axis.outline import outline
from pipeline.stopwatch import Stopwatch
from pipeline.types import LV, MYOCARDIUM, RV, Refusal, Subject
from tests.support.studies import SMALL, SUBJECT, analyse_cine, exam_of


@pytest.fixture(scope="module")
def pair(cine):
    return replace(cine, pixels=cine.pixels[[0, SMALL.es_phase]], phase_times_ms=None)


@pytest.fixture(scope="module")
def heart(cine, models):
    with torch.inference_mode():
        return outline(cine, models, Stopwatch())


def noise_like(cine, spread=9):
    return np.abs(np.random.default_rng(1).normal(0, spread, cine.pixels.shape)).astype(np.float32)


def blanked(cine, *place, fill=0):
    pixels = cine.pixels.copy()
    pixels[place] = fill
    return replace(cine, pixels=pixels)


def without_heart(cine):
    """The chest, the liver and a stomach that looks like a ventricle."""
    pixels = cine.pixels.copy()
    pixels[:, :, 30:88, 25:100] = 20
    return replace(cine, pixels=pixels + noise_like(cine))


@pytest.mark.parametrize(
    ("change", "codes"),
    [
        (lambda c: replace(c, pixels=np.zeros_like(c.pixels)), {"no_heart"}),
        (lambda c: replace(c, pixels=noise_like(c)), {"no_heart"}),
        (without_heart, {"no_heart"}),
        (lambda c: replace(c, pixels=(c.pixels[[0, 0]] + noise_like(c))[:, :, :90]), {"no_motion"}),
        (lambda c: replace(c, pixels=c.pixels[:1]), {"too_few_phases"}),
        (lambda c: c.sliced(slice(4)), {"too_few_slices"}),
        (lambda c: c.sliced(slice(6)), {"apex_missing"}),
        (lambda c: blanked(c, slice(None), slice(6, None)), {"blank_image"}),
        (lambda c: blanked(c, slice(None), slice(2), fill=300), {"blank_image"}),
        (lambda c: blanked(c, 1, 3), {"blank_image"}),
        (lambda c: c.sliced(slice(5, None)), {"base_missing"}),
        (lambda c: replace(c, spacing_mm=(1.2, 2.6)), {"no_short_axis_cine", "no_heart"}),
        (lambda c: replace(c, slice_positions_mm=c.slice_positions_mm * 3), {"bad_geometry"}),
    ],
)
def test_what_is_no_whole_beating_heart_is_refused(change, codes, pair, models):
    with pytest.raises(Refusal) as refusal:
        analyse_cine(change(pair), models)
    assert refusal.value.code in codes


def test_blank_slices_beyond_an_empty_one_change_nothing(pair, models):
    longer = replace(pair, **padded_past_apex(pair, noise_like(pair)[:, :1]))
    padded = replace(longer, **padded_past_apex(longer, np.zeros_like(pair.pixels[:, :2])))
    expected, found = (
        analyse_cine(cine, models).result.values["lv_edv_ml"] for cine in (longer, padded)
    )
    assert found == pytest.approx(expected, rel=0.01)


def padded_past_apex(cine, images):
    pixels = np.concatenate([cine.pixels, images], axis=1)
    return {"pixels": pixels, "slice_positions_mm": np.arange(pixels.shape[1]) * 10.0}


def assert_withheld(analysis, code):
    assert code in [flag.code for flag in analysis.result.flags]
    assert all(v is None for key, v in analysis.result.values.items() if not key.startswith("body"))
    assert (analysis.result.diagnosis.label, analysis.trusted_labels) == (None, ())


def test_part_of_a_cycle_gives_no_values(models):
    cine = replace(SMALL, phases=24).cine()
    assert_withheld(
        analyse_cine(replace(cine, pixels=cine.pixels[:8]), models), "volume_curve_jumps"
    )


@pytest.mark.parametrize("index", [1, 2, 4])
def test_a_slice_out_of_step_gives_no_values(index, cine, models):
    pixels = cine.pixels.copy()
    pixels[:, index] = np.roll(pixels[:, index], 4, axis=0)
    found = analyse_cine(replace(cine, pixels=pixels), models)
    assert_withheld(found, "slice_out_of_step")
    assert any(f"Slice {index + 1} does not beat" in flag.message for flag in found.result.flags)


@pytest.mark.parametrize("place", [np.s_[3, 4], np.s_[:, 2], np.s_[3, 4, 60:]], ids=str)
def test_noise_in_place_of_the_heart_is_refused(place, cine, models):
    with pytest.raises(Refusal, match="spoilt_image"):
        analyse_cine(blanked(cine, *place, fill=noise_like(cine)[place]), models)


def test_slices_that_repeat_one_image_are_refused(cine, models):
    with pytest.raises(Refusal, match="no_motion: Slice 6 of 10"):
        analyse_cine(blanked(cine, slice(None), slice(5, None), fill=cine.pixels[:1, 5:]), models)


def test_jitter_from_noise_is_not_motion(cine, models):
    pixels = np.repeat(cine.pixels[:1, :, :90], 20, axis=0)
    pixels += np.random.default_rng(0).normal(0, 0.15 * pixels.std(), pixels.shape)
    with pytest.raises(Refusal, match="no_motion"):
        analyse_cine(replace(cine, pixels=pixels, phase_times_ms=None), models)


def test_a_slice_out_of_step_in_a_weak_heart_gives_no_values(models):
    cine = replace(SMALL, contraction=0.25).cine()
    late = blanked(cine, slice(None), 3, fill=np.roll(cine.pixels[:, 3], 3, axis=0))
    assert_withheld(analyse_cine(late, models), "slice_out_of_step")


def test_a_still_apical_half_is_disease_and_is_measured(cine, analysis, models):
    pixels = cine.pixels.copy()
    pixels[:, 5:] = pixels[:1, 5:] + noise_like(cine)[:, 5:] / 4
    ef = analyse_cine(replace(cine, pixels=pixels), models).result.values["lv_ef_percent"]
    assert 30 < ef < analysis.result.values["lv_ef_percent"] - 5


def open_ring(labels):
    labels[:, :, 62:][labels[:, :, 62:] == MYOCARDIUM] = 0


def thin_in_systole(labels):
    labels[SMALL.es_phase, 5:] = 0


def empty_in_systole(labels):
    labels[SMALL.es_phase][labels[SMALL.es_phase] == LV] = MYOCARDIUM


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (open_ring, "broken_ring"),
        (thin_in_systole, "mass_not_conserved"),
        (empty_in_systole, "implausible_volumes"),
    ],
)
def test_implausible_contours_give_no_values(spoil, code, heart, models):
    labels = heart.labels.copy()
    spoil(labels)
    assert_withheld(
        measure(replace(heart, labels=labels), exam_of(heart.cine), models, (), Stopwatch()), code
    )


def test_a_lost_rv_spoils_only_its_own_values_and_the_label(heart, analysis, models):
    labels = np.where(heart.labels == RV, 0, heart.labels).astype(np.uint8)
    found = measure(replace(heart, labels=labels), exam_of(heart.cine), models, (), Stopwatch())
    assert found.result.values["lv_ef_percent"] == analysis.result.values["lv_ef_percent"]
    assert (found.result.values["rv_edv_ml"], found.result.diagnosis.label) == (None, None)
    assert [flag.code for flag in found.result.flags] == ["rv_implausible"]


def test_an_lv_cut_by_the_edge_of_the_images_is_not_measured(heart):
    labels = heart.labels[..., : int(np.argwhere(heart.labels == LV)[:, 3].max()) - 1]
    assert "lv_cut_off" in [flag.code for flag in checks.lv_faults(replace(heart, labels=labels))]


@pytest.mark.parametrize(
    ("exam", "code"),
    [
        (
            lambda: Phantom(phases=2, slices=7, slice_spacing_mm=15).exam(SUBJECT),
            "wide_slice_spacing",
        ),
        (lambda: Phantom(phases=2).exam(replace(SUBJECT, age_years=17)), "under_18"),
    ],
)
def test_measured_but_with_no_label(exam, code, models):
    analysis = analyse(exam(), models)
    assert analysis.result.values["lv_ef_percent"] == pytest.approx(58, abs=6)
    assert analysis.result.diagnosis.label is None
    assert code in [flag.code for flag in analysis.result.flags]


def test_an_impossible_body_size_indexes_nothing(pair, models):
    analysis = analyse(exam_of(pair, Subject(height_cm=17.5, weight_kg=72)), models)
    assert (analysis.result.values["lv_edv_ml_m2"], analysis.result.diagnosis.indexed) == (
        None,
        False,
    )
    assert analysis.result.diagnosis.label is not None
    assert any("17.5 cm" in flag.message for flag in analysis.result.flags)


def test_gain_and_offset_change_nothing(pair, models):
    plain, scaled = (
        analyse_cine(replace(pair, pixels=p), models)
        for p in (pair.pixels, pair.pixels / 64 - 1000)
    )
    assert scaled.result.values["lv_edv_ml"] == pytest.approx(
        plain.result.values["lv_edv_ml"], rel=0.005
    )
