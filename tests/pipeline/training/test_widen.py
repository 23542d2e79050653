from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from pipeline.networks.calibration import Calibration, Spread
from pipeline.quality.intervals import Doubt
from pipeline.training.widen import Retrained, widened

EF = "lv_ef_percent"
START = Calibration(spreads={EF: Spread(contours=4, base=1)}, segment_margins={"thickness_mm": 2})
DOUBT = Doubt(value=50, scale=1, below=3, above=3)
"""With `START`, its interval is 45 to 55."""


def cases(errors, after=DOUBT):
    return [
        Retrained(
            patient=SimpleNamespace(expert_values={EF: 50 + error}),
            heart=SimpleNamespace(base_first=False),
            doubts={EF: after},
            doubts_before={EF: DOUBT},
        )
        for error in errors
    ]


def test_contours_that_agree_by_construction_do_not_narrow_an_interval():
    made = widened(START, cases([0] * 100), "St Elsewhere")
    assert DOUBT.interval(made.spreads[EF]) == (45, 55)
    assert made.segment_margins == START.segment_margins
    assert made.readers.startswith("St Elsewhere")


@pytest.mark.parametrize("count", [3, 100])
def test_nor_do_networks_that_have_grown_sure_of_their_own_basal_slices(count):
    sure = replace(DOUBT, below=0, above=0)
    made = widened(START, cases([0] * count, sure), "here")
    assert sure.interval(made.spreads[EF]) == pytest.approx((45, 55))


def test_enough_corrections_widen_it_to_hold_nine_in_ten():
    errors = np.arange(1, 100) / 5
    made = widened(START, cases(errors), "here")
    assert DOUBT.interval(made.spreads[EF]) == pytest.approx((32, 68))
    assert widened(START, cases(errors[-39:]), "here") == START


def test_the_shipped_intervals_are_against_acdcs_readers(models):
    assert models.calibration.readers == "the ACDC data set"
