"""The shipped model on real hearts, each through the fold that never saw it."""

import numpy as np
import pytest

from pipeline.analyse import analyse
from pipeline.data.acdc import patient_folders, read_patient
from pipeline.evaluation import metrics
from pipeline.evaluation.patient import VALUES, attempt, score, values_of
from pipeline.evaluation.steadiness import score_copies
from pipeline.evaluation.whole_set import halves, survey
from pipeline.networks.model_folder import ModelFolder
from pipeline.types import Exam
from worker import steps


def test_metrics_by_hand():
    box = np.zeros((3, 20, 20), bool)
    box[:, 5:15, 5:15] = True
    assert metrics.dice(box, np.roll(box, 2, axis=2)) == pytest.approx(0.8)
    assert metrics.hausdorff_95_mm(box, np.roll(box, 2, axis=2), (10, 1, 1.5)) == 3
    assert metrics.agreement([11, 13], [10, 10])["bias"] == 2
    figures = metrics.classification(["NOR", "NOR", "HCM", "DCM"], ["NOR", None, "HCM", "MINF"])
    assert (figures["accuracy"], figures["confusion"]["NOR"]["withheld"]) == (0.5, 1)


def test_coverage_by_hand():
    rows = [{"x": 10, "expert_x": true, "low_x": 8, "high_x": 13} for true in (7, 8, 12, 14, None)]
    assert metrics.coverage(rows, "x") == {"held": 0.5, "width": 5, "width_percent": 50}


@pytest.fixture(scope="module")
def patients(data):
    return [read_patient(folder) for folder in patient_folders(data / "acdc")]


@pytest.fixture(scope="module")
def first_fold(patients, models):
    return patients[4::5], models.only(0)


def test_each_patient_is_held_out_of_exactly_one_fold(patients):
    trained_on = ModelFolder().trained_on
    assert {sum(p.fingerprint not in seen for seen in trained_on) for p in patients} == {1}
    assert not {patient.fingerprint for patient in patients[4::5]} & trained_on[0]


def test_accuracy_and_intervals_with_the_heart_off_centre(first_fold):
    unseen, models = first_fold
    rows = [score(p, models, np.random.default_rng(n)) for n, p in enumerate(unseen)]
    assert np.mean([v for row in rows for key, v in row.items() if key.startswith("dice")]) >= 0.91
    assert np.mean([abs(row["lv_ef_percent"] - row["expert_lv_ef_percent"]) for row in rows]) <= 3
    assert np.mean([value for row in rows for value in row["warped_lv"]]) >= 0.95
    assert np.mean([row["folded_percent"] for row in rows]) < 0.1
    assert np.mean([metrics.coverage(rows, key)["held"] for key in VALUES]) >= 0.86
    assert sum(row["without_1"] == "wrong" for row in rows) <= 4
    assert sum(row["without_2"] == "wrong" for row in rows) <= 1


def test_real_hearts_keep_their_values_and_half_hearts_lose_them(first_fold):
    unseen, models = first_fold
    first, *others = unseen[::3]
    assert list(survey(first, models).loses_lv.values()) == [False, True, True]
    for patient in others:  # most of a survey's work is for other figures
        cines = patient.exam.short_axis, *halves(patient)
        values = [values_of(attempt(Exam(short_axis=cine), models)) for cine in cines]
        assert [v["lv_ef_percent"] is None for v in values] == [False, True, True], patient.name


def test_the_siemens_study_is_steady(data, models):
    changes = score_copies(steps.read(data / "dicom" / "siemens-xa50").exam, models)["changes"]
    assert changes["85% of the cycle"]["steady"]
    assert sum(change["steady"] for change in changes.values()) >= 9


def test_a_cine_that_stops_just_after_es_is_measured(data, models):
    result = analyse(steps.read(data / "acdc" / "patient090").exam, models.only(0)).result
    expert = read_patient(data / "acdc" / "patient090").expert_values
    for key in ("lv_edv_ml", "lv_ef_percent"):
        assert result.intervals[key][0] <= expert[key] <= result.intervals[key][1]
    assert not [finding for finding in result.findings if finding.code == "thick_wall"]
