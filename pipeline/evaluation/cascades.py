"""Cross-validates the cascade, beside the variants that justify its design (Zheng 2019, 4.4)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedGroupKFold

from pipeline.measurements import FEATURES
from pipeline.training.cascade_fit import PAPER_STEPS, STEPS, FeatureRow, StepFeatures, fit_cascade

REPEATS, FOLDS = 20, 5
Method = Callable[[Sequence[FeatureRow], Sequence[FeatureRow], bool], list[str | None]]


def _by_cascade(
    steps: StepFeatures, known: Sequence[FeatureRow], new: Sequence[FeatureRow], use: bool
) -> list[str | None]:
    cascade = fit_cascade(known, use_body_size=use, steps=steps)
    return [cascade.diagnose(row.inputs(use_body_size=use))[0].label for row in new]


def _by_forest(
    known: Sequence[FeatureRow], new: Sequence[FeatureRow], use: bool
) -> list[str | None]:
    def inputs(rows: Sequence[FeatureRow]) -> list[list[float]]:
        return [[row.inputs(use_body_size=use)[name] for name in FEATURES] for row in rows]

    forest = RandomForestClassifier(n_estimators=60, random_state=0)
    return list(forest.fit(inputs(known), [row.group for row in known]).predict(inputs(new)))


METHODS: dict[str, Method] = {
    "cascade": partial(_by_cascade, STEPS),
    "the paper's features": partial(_by_cascade, PAPER_STEPS),
    "no motion features": partial(_by_cascade, {**STEPS, "DCM": ("lv_esv",)}),
    "reversed order": partial(_by_cascade, dict(reversed(list(STEPS.items())))),
    "one random forest": _by_forest,
}


def cross_validated(
    rows: Sequence[FeatureRow], method: Method, *, use_body_size: bool
) -> list[list[str | None]]:
    """Each repeat's label for each row. Patients with the same images stay in one fold."""
    groups, repeats = [row.group for row in rows], []
    for seed in range(REPEATS):
        labels: list[str | None] = [None] * len(rows)
        folds = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=seed)
        for known, new in folds.split(groups, groups, [row.fingerprint for row in rows]):
            found = method([rows[i] for i in known], [rows[i] for i in new], use_body_size)
            for index, label in zip(new, found, strict=True):
                labels[index] = label
        repeats.append(labels)
    return repeats


def compare(
    rows: Sequence[FeatureRow], cones: Sequence[FeatureRow], patients: int
) -> dict[str, Any]:
    """The share of `patients` labelled right. One that has no row counts as wrong."""

    def right(rows: Sequence[FeatureRow], method: Method, use: bool) -> float:
        repeats = cross_validated(rows, method, use_body_size=use)
        hits = np.equal(np.array(repeats, object), [row.group for row in rows])
        return round(float(hits.sum(1).mean()) / patients, 3)

    trials = {name: (rows, method) for name, method in METHODS.items()}
    trials["the paper's cones"] = cones, METHODS["cascade"]
    return {
        name: {"with body size": right(*trial, True), "without": right(*trial, False)}
        for name, trial in trials.items()
    }
