from types import SimpleNamespace

import pytest

from pipeline.evaluation.comparison import held_out, paired


def model(*seen):
    return SimpleNamespace(folder=SimpleNamespace(trained_on=[set(each) for each in seen]))


@pytest.mark.parametrize(
    ("old", "new", "folds"),
    [
        (["", "", ""], ["", "", ""], [None, None]),
        (["", "", ""], ["p", "", "p"], [1, 1]),
        ([""], ["p", "p", ""], [0, 2]),
        (["p"], ["", "", ""], None),
    ],
)
def test_no_network_is_scored_on_a_patient_that_it_learnt_from(old, new, folds):
    assert held_out(SimpleNamespace(fingerprint="p"), [model(*old), model(*new)]) == folds


def test_a_change_counts_only_if_its_interval_leaves_out_zero():
    """Changes of -4, -5 and -6 have a standard error of 0.577, and t is 4.303."""
    figures = paired([9, 9, 9, 1], [5, 4, 3, None], more_is_better=False)
    assert figures == {
        **{"old": 9, "new": 4, "cases": 3},
        **{"change_low": -7.5, "change_high": -2.5, "verdict": "better"},
    }
    assert paired([9, 9, 9], [5, 4, 3], more_is_better=True)["verdict"] == "worse"
    assert paired([9, 9, 9], [9, 4, 3], more_is_better=False)["verdict"] == "no clear change"
