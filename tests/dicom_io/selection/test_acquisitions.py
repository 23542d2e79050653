"""However a stack was acquired or regrouped, it measures like the clean study."""

import random
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from dicom_io.selection.fingerprint import of_exam
from pipeline.data.phantom import Phantom
from tests.support import acquisitions, forms
from tests.support.pacs import through_listener
from tests.support.studies import SUBJECT, Scan, assemble, set_pixels
from worker import steps
from worker.ingest.folders import files_under
from worker.settings.report import Report

PHANTOM = Phantom(phases=15, size=96, pixel_mm=2.2)
"""Enough phases for peak rates."""
RATES = ("lv_output_l_min", "lv_peak_ejection_ml_s", "lv_peak_filling_ml_s")


@pytest.fixture(scope="module")
def run(models):
    def result_of(source):
        reading = steps.read(source)
        analysis = steps.analyse(reading, models, Report())
        return steps.write(reading, analysis, models, Report())[0], steps.measured(
            reading, analysis
        )

    return result_of


@pytest.fixture(scope="module")
def phantom(run, tmp_path_factory):
    scan = with_phases(PHANTOM.phases)
    return scan, run(scan.copy().write(tmp_path_factory.mktemp("clean")))[0]


@pytest.fixture(scope="module", params=["phantom", "real"])
def clean(request, run):
    if request.param == "phantom":
        return request.getfixturevalue("phantom")
    folder = request.getfixturevalue("data") / "dicom" / "ge-SCD0000101"
    return Scan.of_folder(folder), run(folder)[0]


def codes(holder):
    return {flag.code for flag in holder.flags}


def assert_measures_like(result, expected):
    values, clean = result.values, expected.values
    assert values["lv_edv_ml"] == pytest.approx(clean["lv_edv_ml"], rel=0.03)
    assert values["lv_ef_percent"] == pytest.approx(clean["lv_ef_percent"], abs=2)
    assert [values[key] for key in RATES] == pytest.approx([clean[key] for key in RATES], rel=0.1)


@pytest.mark.parametrize("form", acquisitions.FLAGS)
def test_form_measures_like_the_clean_study(form, clean, run, tmp_path):
    scan = clean[0].copy()
    form(scan)
    result, reading = run(scan.write(tmp_path))
    assert_measures_like(result, clean[1])
    assert codes(result) - codes(clean[1]) >= acquisitions.FLAGS[form] >= codes(reading.exam)


@pytest.mark.parametrize("form", acquisitions.FLAGS)
def test_the_listener_and_the_files_kept_for_replay_give_the_same_exam(form, scan, bench, tmp_path):
    if form is acquisitions.phase_count_follows_the_beat:
        acquisitions.with_phase_counts(scan, [9] * 10)
    form(scan)
    direct = steps.read(scan.write(tmp_path / "study"))
    received = through_listener(bench, tmp_path / "study")
    is_all = len(direct.used_paths) == len(files_under(tmp_path / "study"))
    for exam in map(assemble, [received] if is_all else [received, list(direct.used_paths)]):
        assert (of_exam(exam), exam.flags) == (of_exam(direct.exam), direct.exam.flags)


@cache
def with_phases(count):
    return Scan.of_exam(replace(PHANTOM, phases=count).exam(SUBJECT))


@settings(max_examples=4, phases=[Phase.generate])
@given(seed=st.integers(0, 1 << 30))
def test_any_grouping_into_series_and_any_phase_counts_measure_alike(
    seed, phantom, run, tmp_path_factory
):
    order, first = random.Random(seed), phantom[0].images[0]
    counts, series = order.choices([10, 15, 15, 20, 25], k=10), order.choice([2, 7, 40, 9999])
    scan = Scan([with_phases(c).copy(slice(n, n + 1)).slices[0] for n, c in enumerate(counts)])
    shared = "StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"
    scan.update(**{keyword: first[keyword].value for keyword in shared})
    whole = assemble(scan.write(tmp_path_factory.mktemp("whole")))
    acquisitions.in_series(scan.images, lambda _: order.randrange(series))
    scan.slices = [order.sample(scan.images, len(scan.images))]
    result, reading = run(scan.write(tmp_path_factory.mktemp("regrouped")))
    assert np.array_equal(reading.exam.short_axis.pixels, whole.short_axis.pixels)
    assert_measures_like(result, phantom[1])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda base: forms.faster(base),
        lambda base: base.update(SeriesDescription="SAX stress"),
        lambda base: [loop.pop() for loop in base.update(**acquisitions.SPOILED).slices],
        lambda base: base.update(FrameOfReferenceUID="1.2.3"),
        lambda base: base.update(ImageOrientationPatient=[0.766, 0.643, 0, -0.214, 0.255, -0.943]),
    ],
    ids=["faster", "named for stress", "incomplete", "patient moved", "tilted"],
)
def test_slices_next_to_the_stack_are_never_left_out_in_silence(spoil, scan, tmp_path):
    Scan(scan.slices[2:]).as_series(1)
    spoil(Scan(scan.slices[:2]).as_series(2))
    reading = steps.read(scan.write(tmp_path))
    for exam in (reading.exam, assemble(list(reading.used_paths))):
        assert (exam.short_axis.pixels.shape[1], codes(exam)) == (8, {"slices_left_out"})


@pytest.mark.parametrize("gating", ["RETROSPECTIVE", None])
def test_a_cine_that_stops_short_of_its_prescribed_beat_is_refused(gating, clean, tmp_path):
    scan = clean[0].copy()
    scan.slices = [loop[: round(0.7 * len(loop))] for loop in scan.slices]
    acquisitions.prescribed(scan, 1, CardiacSynchronizationTechnique=gating)
    assert steps.read(scan.write(tmp_path)).exam.code == "partial_cycle"


@pytest.mark.parametrize("measured", [True, False])
def test_a_prospective_cine_states_the_beat_that_it_falls_short_of(measured, phantom, tmp_path):
    scan = phantom[0].copy().update(CardiacNumberOfImages=13)
    if not measured:
        acquisitions.prescribed(scan, 1, CardiacSynchronizationTechnique="PROSPECTIVE")
    scan.slices = [loop[:13] for loop in scan.slices]
    cine = assemble(scan.write(tmp_path)).short_axis
    assert cine.cycle_ms == pytest.approx(60_000 / PHANTOM.heart_rate_bpm, abs=1)
    assert cine.phase_times_ms[-1] == pytest.approx(12 / 15 * cine.cycle_ms, abs=1)


def test_a_prescribed_rate_stands_if_the_images_stop_a_little_short_of_the_beat(data, tmp_path):
    scan = Scan.of_folder(data / "dicom" / "ge-SCD0000301")
    scan.slices = [loop[:17] for loop in scan.slices]
    exam = assemble(acquisitions.prescribed(scan, 1).write(tmp_path))
    assert (exam.short_axis.cycle_ms, exam.flags) == (pytest.approx(923, rel=0.01), ())


def test_a_blank_image_at_end_systole_is_refused(phantom, run, tmp_path):
    scan = phantom[0].copy()
    set_pixels(scan.slices[4][phantom[1].cine.es_phase], np.zeros((96, 96), np.uint16))
    assert run(scan.write(tmp_path))[0].refusal.code == "blank_image"


def test_a_stress_cine_does_not_stand_in_for_a_spoilt_rest_cine(scan, run, tmp_path):
    scan.extra += forms.faster(forms.duplicate(scan)).as_series(2).images
    acquisitions.spoilt(scan.as_series(1))
    assert run(scan.write(tmp_path))[0].status == "refused"


def test_a_stress_cine_is_told_by_its_trigger_times_under_a_stale_rate(scan, cine, tmp_path):
    stress = forms.faster(forms.inverted(forms.duplicate(scan))).as_series(2)
    stale = {"NominalInterval": None, "HeartRate": 66}
    scan.extra += stress.update(**stale).images
    exam = assemble(scan.as_series(1, **stale).write(tmp_path))
    assert np.array_equal(exam.short_axis.pixels, cine.pixels)


def test_a_refusal_names_every_stack_that_was_tried(scan, run, tmp_path):
    acquisitions.after_a_spoilt_stack_of_another_protocol(scan)
    result, _ = run(acquisitions.spoilt(scan).write(tmp_path))
    assert result.status == "refused"
    assert ["series 1" in flag.message for flag in result.flags] == [True, False]
    assert ["tried" in note.reason for note in result.series] == [True, True]


def test_a_faster_stack_is_no_second_choice_though_it_came_first(scan, tmp_path):
    scan.extra += forms.faster(forms.duplicate(scan, slice(2, 8))).as_series(1).images
    reading = steps.read(scan.as_series(2).write(tmp_path))
    assert ([note.used for note in reading.series], reading.choices) == ([False, True], None)


def evenly_interleaved_beats(scan):
    for loop in acquisitions.real_time(scan, 2, restarts=False).slices:
        beat_ms = float(loop[0].NominalInterval)
        for image in loop[15:]:
            image.TriggerTime = round(image.TriggerTime - beat_ms * 14.5 / 15, 1)


def two_beats_with_no_trigger_times(scan):
    acquisitions.real_time(scan, 2, restarts=False).update(TriggerTime=None)


def a_stale_measured_interval(scan):
    scan.update(NominalInterval=round(0.7 * scan.images[0].NominalInterval))


def every_other_slice_in_another_sequence(scan):
    Scan(scan.slices[::2]).as_series(1)
    Scan(scan.slices[1::2]).as_series(2, **acquisitions.SPOILED)


def an_echo_planar_base_named_for_its_flow_compensation(scan):
    Scan(scan.slices[2:]).as_series(1)
    base = Scan(scan.slices[:2]).update(CardiacNumberOfImages=15)
    base.as_series(2, ScanningSequence=["GR", "EP"], SeriesDescription="SAX flow comp")


def corrected_for_distortion_afterwards(scan):
    acquisitions.saved_again_without_distortion_correction(scan)
    scan.update(ImageType=["DERIVED", "PRIMARY", "M", "DIS2D"])


def a_stress_cine_that_is_numbered_first(scan):
    scan.extra += forms.faster(forms.inverted(forms.duplicate(scan))).as_series(1).images
    scan.as_series(2)


def rest_and_stress_in_one_series_for_each_slice(scan):
    stress = forms.faster(forms.inverted(forms.duplicate(scan)))
    for number, loops in enumerate(zip(scan.slices, stress.slices, strict=True), 1):
        Scan(list(loops)).as_series(number, AcquisitionDateTime=f"202401011000{number}0")
    scan.extra += stress.images


@pytest.mark.parametrize(
    ("form", "flags"),
    [
        (evenly_interleaved_beats, {"one_of_several"}),
        (two_beats_with_no_trigger_times, {"one_of_several"}),
        (a_stale_measured_interval, {"heart_rate_disagrees"}),
        (every_other_slice_in_another_sequence, {"mixed_sequences"}),
        (an_echo_planar_base_named_for_its_flow_compensation, {"mixed_sequences"}),
        (corrected_for_distortion_afterwards, set()),
        (a_stress_cine_that_is_numbered_first, set()),
        (rest_and_stress_in_one_series_for_each_slice, set()),
    ],
)
def test_form_reads_as_one_resting_beat_of_every_slice(form, flags, tmp_path):
    scan = with_phases(15).copy(slice(2, 8))
    expected = np.array([[image.pixel_array for image in loop] for loop in scan.slices])
    form(scan)
    exam = assemble(scan.write(tmp_path))
    assert np.array_equal(exam.short_axis.pixels.sum((2, 3)).T, expected.sum((2, 3)))
    assert exam.subject.heart_rate_bpm == pytest.approx(PHANTOM.heart_rate_bpm, rel=0.01)
    assert codes(exam) == flags


def test_a_retrospective_cine_that_ends_in_mid_beat_is_refused_with_no_stated_rate(tmp_path):
    scan = Scan([loop[:9] for loop in with_phases(15).copy(slice(2, 8)).slices])
    acquisitions.prescribed(scan, 1, CardiacSynchronizationTechnique="RETROSPECTIVE")
    assert steps.read(scan.update(HeartRate=None).write(tmp_path)).exam.code == "partial_cycle"
