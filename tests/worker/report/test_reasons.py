"""The reasons of a step, as they are printed, add up to its verdict."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.interpret.cascade import Classifier
from pipeline.types import Diagnosis
from worker.report import wording

INFARCT = Classifier(
    label="MINF", coefficients={"lv_ef": -30.0}, intercept=14.1, means={"lv_ef": 0.45}
)
THICK = Classifier(
    label="HCM",
    coefficients={"lv_ef": 17.3, "max_thickness": 0.64},
    intercept=-20.6,
    means={"lv_ef": 0.44, "max_thickness": 13.8},
)


@given(st.floats(0.1, 0.8), st.floats(5, 30))
def test_the_printed_shares_add_up_to_a_score_that_gives_the_verdict(ef, wall_mm):
    for classifier in (INFARCT, THICK):
        step = classifier.step({"lv_ef": ef, "max_thickness": wall_mm})
        rows = wording.reasons(step, Diagnosis())
        *parts, score = (float(row.share.replace("\N{MINUS SIGN}", "-")) for row in rows)
        assert sum(parts) == pytest.approx(score)
        assert (score >= 0) == step.matched


def test_a_near_miss_reads_as_one_in_the_units_of_the_table():
    step = INFARCT.step({"lv_ef": 0.4701})
    _, ef, total = wording.reasons(step, Diagnosis())
    assert (ef.value, ef.average, total.share) == ("47.0%", "45.0%", "\N{MINUS SIGN}0.01")
    assert total.name.endswith("not matched")
    assert wording.odds(step, Diagnosis()).endswith("matches below 47.0%.")


@pytest.mark.parametrize(
    ("ef", "chance"), [(0.1, "over 99%"), (0.47001, "49.9%"), (0.8, "under 1%")]
)
def test_a_chance_is_never_certain_nor_on_the_wrong_side_of_the_cut_off(ef, chance):
    assert f"chance of {chance};" in wording.odds(INFARCT.step({"lv_ef": ef}), Diagnosis())
