"""A correction keeps the motion that it leaves alone, and measures the rest again."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.correct import Correction, correct


def corrected(exam, base, models, **changes):
    phases = {"ed_phase": base.ed_phase, "es_phase": base.es_phase}
    return correct(exam, Correction(base=base, **phases | changes), models)


def test_what_is_kept_is_what_measuring_again_would_give(exam, analysis, models):
    bare = replace(analysis, saliency=None, wall_paths={})
    kept, afresh = (corrected(exam, base, models).result for base in (analysis, bare))
    assert replace(kept, timings_s={}) == replace(afresh, timings_s={})


@pytest.mark.parametrize(
    ("changes", "same_flow", "same_saliency"),
    [
        ({"planes": {"lv": {1: 3.0}, "rv": {1: 3.0}}}, True, True),
        ({"planes": {"lv": {0: 2.0}}}, False, True),
        ({"es_phase": 4}, False, False),
    ],
    ids=["planes at ES", "plane at ED", "another ES"],
)
def test_motion_is_measured_again_only_if_its_input_changed(
    changes, same_flow, same_saliency, exam, analysis, models
):
    paths = {index: path + 1000 for index, path in analysis.wall_paths.items()}
    marked = replace(analysis, saliency=2 * analysis.saliency, wall_paths=paths)
    found = corrected(exam, marked, models, **changes)
    assert {bool(path.min() > 1000) for path in found.wall_paths.values()} == {same_flow}
    assert np.array_equal(found.saliency, marked.saliency) == same_saliency
