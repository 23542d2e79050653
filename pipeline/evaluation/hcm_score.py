"""The RBF SVM and the Mahalanobis distances that tell HCM from NOR, cross-validated."""

from collections.abc import Mapping
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold
from sklearn.svm import SVC

from pipeline.geometry.wall import Floats

Flags = NDArray[np.bool_]
FOLDS, INNER_FOLDS, REPEATS = 5, 3, 4
GRID = list(product((1, 10), (0.25, 1)))
"""C, and gamma times the number of features."""


def auc(scores: Floats, positive: Flags) -> float:
    count = positive.sum()
    return float(
        (rankdata(scores)[positive].sum() - count * (count + 1) / 2) / (count * (~positive).sum())
    )


def _svm_scores(known: Floats, is_hcm: Flags, new: Floats, setting: tuple[float, float]) -> Floats:
    mean, spread = known.mean(0), known.std(0)
    svm = SVC(C=setting[0], gamma=setting[1] / known.shape[1], class_weight="balanced")
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return np.asarray(
            svm.fit((known - mean) / spread, is_hcm).decision_function((new - mean) / spread)
        )


def nested(variants: Mapping[str, Floats], is_hcm: Flags) -> dict[str, float]:
    """The variant and the SVM's settings are chosen inside each fold, as part of the fit."""
    areas, accuracies = [], []
    outer = RepeatedStratifiedKFold(n_splits=FOLDS, n_repeats=REPEATS, random_state=0)
    for known, new in outer.split(is_hcm, is_hcm):
        splits = StratifiedKFold(INNER_FOLDS, shuffle=True, random_state=0).split(
            known, is_hcm[known]
        )
        inner = [(known[a], known[b]) for a, b in splits]
        merits = {
            (name, setting): sum(
                auc(_svm_scores(x[a], is_hcm[a], x[b], setting), is_hcm[b]) for a, b in inner
            )
            for (name, x), setting in product(variants.items(), GRID)
        }
        name, setting = max(merits, key=merits.__getitem__)
        scores = _svm_scores(variants[name][known], is_hcm[known], variants[name][new], setting)
        areas.append(auc(scores, is_hcm[new]))
        accuracies.append(((scores > 0) == is_hcm[new]).mean())
    return {
        "auc": round(float(np.mean(areas)), 2),
        "accuracy": round(float(np.mean(accuracies)), 2),
    }


def mahalanobis(point: Floats, group: Floats) -> float:
    offset = point - group.mean(0)
    return float(np.sqrt(offset @ np.linalg.pinv(np.cov(group.T)) @ offset))


def by_distance(values: Floats, is_hcm: Flags) -> dict[str, float]:
    """Section 5.5.2, leaving each patient out of the group that it is measured against."""
    others = ~np.eye(len(values), dtype=bool)
    scores = np.array(
        [
            mahalanobis(point, values[rest & ~is_hcm]) - mahalanobis(point, values[rest & is_hcm])
            for point, rest in zip(values, others, strict=True)
        ]
    )
    return {
        "auc": round(auc(scores, is_hcm), 2),
        "accuracy": round(float(((scores > 0) == is_hcm).mean()), 2),
    }
