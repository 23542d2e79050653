"""The RBF SVM and the Mahalanobis distances that tell HCM from NOR, cross-validated."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import mahalanobis
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    RepeatedStratifiedKFold,
    StratifiedKFold,
    cross_validate,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from pipeline.geometry.wall import Floats

Flags = NDArray[np.bool_]
FOLDS, INNER_FOLDS, REPEATS = 5, 3, 4
PENALTIES, GAMMAS = (1, 10), (0.25, 1)
"""C, and gamma times the number of features."""


def _grid(variants: Mapping[str, Floats]) -> list[dict[str, Any]]:
    """Each variant is some columns of one table."""
    widths = [values.shape[1] for values in variants.values()]
    return [
        {
            "variant__kw_args": [{"indices": columns, "axis": 1}],
            "svm__C": PENALTIES,
            "svm__gamma": [gamma / len(columns) for gamma in GAMMAS],
        }
        for columns in np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])
    ]


def nested(variants: Mapping[str, Floats], is_hcm: Flags) -> dict[str, float]:
    """The variant and the SVM's settings are chosen inside each fold, as part of the fit."""
    steps = [
        ("variant", FunctionTransformer(np.take)),
        ("scale", StandardScaler()),
        ("svm", SVC(class_weight="balanced")),
    ]
    inner = StratifiedKFold(INNER_FOLDS, shuffle=True, random_state=0)
    scores = cross_validate(
        GridSearchCV(Pipeline(steps), _grid(variants), scoring="roc_auc", cv=inner),
        np.hstack(list(variants.values())),
        is_hcm,
        scoring={"auc": "roc_auc", "accuracy": "accuracy"},
        cv=RepeatedStratifiedKFold(n_splits=FOLDS, n_repeats=REPEATS, random_state=0),
        error_score="raise",
    )
    return {name: round(float(scores[f"test_{name}"].mean()), 2) for name in ("auc", "accuracy")}


def _distance(point: Floats, group: Floats) -> float:
    return float(mahalanobis(point, group.mean(0), np.linalg.pinv(np.cov(group.T))))


def by_distance(values: Floats, is_hcm: Flags) -> dict[str, float]:
    """Section 5.5.2, leaving each patient out of the group that it is measured against."""
    others = ~np.eye(len(values), dtype=bool)
    scores = np.array(
        [
            _distance(point, values[rest & ~is_hcm]) - _distance(point, values[rest & is_hcm])
            for point, rest in zip(values, others, strict=True)
        ]
    )
    return {
        "auc": round(float(roc_auc_score(is_hcm, scores)), 2),
        "accuracy": round(float(accuracy_score(is_hcm, scores > 0)), 2),
    }
