"""Cross-validates the cascade, beside the variants that justify its design (Zheng 2019, 4.4)."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedGroupKFold

from pipeline.evaluation.metrics import classification
from pipeline.measurements import FEATURES
from pipeline.training.cascade_fit import PAPER_STEPS, STEPS, Row, Steps, fit_cascade

REPEATS, FOLDS = 20, 5
Method = Callable[[Sequence[Row], Sequence[Row], bool], list[str | None]]


def _by_cascade(
    steps: Steps, known: Sequence[Row], new: Sequence[Row], use: bool
) -> list[str | None]:
    cascade = fit_cascade(known, use_body_size=use, steps=steps)
    return [cascade.diagnose(row.inputs(use_body_size=use))[0].label for row in new]


def _by_forest(known: Sequence[Row], new: Sequence[Row], use: bool) -> list[str | None]:
    def inputs(rows: Sequence[Row]) -> list[list[float]]:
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
    rows: Sequence[Row], method: Method, *, use_body_size: bool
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
    rows: Sequence[Row], patients: int, withheld: Collection[str], held_out: Collection[str]
) -> dict[str, Any]:
    """Out of `patients`: one that has no row, or whose label a check withheld, counts as wrong."""
    figures: dict[str, Any] = {}
    for use, name in ((True, "indexed"), (False, "plain")):
        figures[name] = {}
        for method_name, method in METHODS.items():
            right = [
                sum(
                    label == row.group and row.name not in withheld
                    for label, row in zip(labels, rows, strict=True)
                )
                for labels in cross_validated(rows, method, use_body_size=use)
            ]
            figures[name][method_name] = round(float(np.mean(right)) / patients, 3)
        known, new = (
            [row for row in rows if (row.name in held_out) == side] for side in (False, True)
        )
        if known and new:
            labels = METHODS["cascade"](known, new, use)
            kept = [
                None if row.name in withheld else label
                for row, label in zip(new, labels, strict=True)
            ]
            figures[f"{name}_held_out"] = classification([row.group for row in new], kept)
    return figures
