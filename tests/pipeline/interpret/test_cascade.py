import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.interpret.cascade import Cascade, Classifier
from pipeline.measurements import FEATURES, PATTERNS, tabled
from pipeline.training.cascade_fit import PAPER_STEPS, FeatureRow, fit_cascade

TABLE_5 = {
    "RVA": ((0.010, -4.695, 14.012), -9.906),
    "HCM": ((8.434, 4.614, 0.420), -16.580),
    "DCM": ((0.104, -0.918, -7.758), -0.321),
    "MINF": ((-17.122,), 7.994),
}
CLASS_MEANS = {
    label: dict(zip(FEATURES, (*values, 1.5, 0.4), strict=True))
    for label, values in {
        "NOR": (67, 24, 0.48, 0.60, 0.64, 0.75, 11.9, 0.42, 1.02),
        "RVA": (99, 25, 0.30, 0.54, 1.12, 0.78, 11.7, 0.53, 1.28),
        "HCM": (53, 21, 0.59, 0.68, 0.38, 1.34, 19.9, 0.49, 1.25),
        "DCM": (82, 113, 0.32, 0.19, 0.38, 0.62, 13.3, 0.29, 0.85),
        "MINF": (56, 58, 0.55, 0.31, 0.40, 0.74, 14.7, 0.48, 1.60),
    }.items()
}
PAPER = Cascade(
    indexed=True,
    classifiers=tuple(
        Classifier(
            label=label,
            coefficients=dict(zip(PAPER_STEPS[label], coefficients, strict=True)),
            intercept=intercept,
            means=CLASS_MEANS["NOR"],
        )
        for label, (coefficients, intercept) in TABLE_5.items()
    ),
    groups={
        label: {name: [value] for name, value in means.items()}
        for label, means in CLASS_MEANS.items()
    },
)


def diagnosed(**changes):
    return PAPER.diagnose(CLASS_MEANS["NOR"] | changes)


@pytest.mark.parametrize("label", CLASS_MEANS)
def test_table_5_labels_each_class_mean_as_its_class(label):
    diagnosis, _ = PAPER.diagnose(CLASS_MEANS[label])
    assert (diagnosis.label, diagnosis.runner_up) == (label, None)
    assert len(diagnosis.steps) == [*TABLE_5, "NOR"].index(label) + (label != "NOR")


def test_table_5_puts_the_ef_threshold_at_0_467_and_calls_it_close():
    below, above = diagnosed(lv_ef=0.4665)[0], diagnosed(lv_ef=0.4675)[0]
    assert (below.label, below.runner_up) == ("MINF", "NOR")
    assert (above.label, above.runner_up) == ("NOR", "MINF")
    assert "close call" in tabled({}, {}, {}, above)["diagnosis"].wording


@given(st.floats(0.2, 0.7), st.floats(20, 110))
def test_each_steps_terms_add_up_to_its_probability(ef, esv):
    for step in diagnosed(lv_ef=ef, lv_esv=esv)[0].steps:
        log_odds = step.intercept + sum(term.value * term.coefficient for term in step.terms)
        assert step.probability == pytest.approx(1 / (1 + math.exp(-log_odds)))


def test_a_heart_far_outside_the_training_range_gets_no_label():
    diagnosis, flags = diagnosed(max_thickness=1)
    assert (diagnosis.label, flags[0].code) == (None, "outside_training_range")
    assert "Maximal wall thickness" in flags[0].message


@pytest.mark.parametrize(
    ("label", "changes"),
    [("HCM", {"max_thickness": 45}), ("DCM", {"lv_esv": 400}), ("RVA", {"rv_edv": 300})],
)
def test_a_heart_far_past_the_range_toward_a_pattern_gets_that_pattern(label, changes):
    assert PAPER.diagnose(CLASS_MEANS[label] | changes)[0].label == label


def test_the_runner_up_comes_from_what_the_intervals_allow():
    sure, wide = ({"lv_ef": np.linspace(0.6 - reach, 0.6 + reach, 99)} for reach in (0.02, 0.3))
    assert PAPER.diagnose(CLASS_MEANS["NOR"], sure)[0].runner_up is None
    assert PAPER.diagnose(CLASS_MEANS["NOR"], wide)[0].runner_up == "MINF"


def test_fitting_recovers_well_separated_groups():
    rng = np.random.default_rng(0)
    rows = [
        FeatureRow(
            name="",
            fingerprint="",
            group=label,
            features={name: value * rng.normal(1, 0.05) for name, value in means.items()},
            body_surface_m2=1,
        )
        for label, means in CLASS_MEANS.items()
        for _ in range(15)
    ]
    cascade = fit_cascade(rows, use_body_size=True)
    assert [cascade.diagnose(means)[0].label for means in CLASS_MEANS.values()] == list(CLASS_MEANS)


def test_no_label_is_worded_as_health_or_as_an_infarction():
    wording = " ".join(PATTERNS.values()).replace("abnormal", "")
    assert "normal" not in wording
    assert "infarction" not in wording
