"""Fits the cascade with scikit-learn, on features that this pipeline measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.analyse import analyse
from pipeline.data.acdc import DatasetError, Patient
from pipeline.interpret.cascade import UNMATCHED, Cascade, Classifier
from pipeline.interpret.features import indexed
from pipeline.measurements import FEATURES, PATTERNS
from pipeline.networks.models import Models
from pipeline.training.logistic import fit_logistic
from pipeline.types import Exam, Refusal

StepFeatures = Mapping[str, Sequence[str]]

PAPER_STEPS: StepFeatures = {
    "RVA": ("rv_edv", "rv_ef", "rv_lv_ratio"),
    "HCM": ("lv_ef", "myocardium_cavity_ratio", "max_thickness"),
    "DCM": ("lv_esv", "rmd", "tmd"),
    "MINF": ("lv_ef",),
}
"""Zheng 2019, Table 2."""
STEPS: StepFeatures = {
    **PAPER_STEPS,
    "RVA": (*PAPER_STEPS["RVA"], "es_rv_lv_ratio"),
    "DCM": (*PAPER_STEPS["DCM"], "es_thickness_spread"),
}
INVERSE_REGULARISATION = 10
UNMATCHED_WEIGHTS = {"DCM": 100}
"""How much a NOR patient counts in a step. Evenness tells DCM from an infarct, but it is far worse
to call an even heart of usual size dilated than to confuse those two."""


@dataclass(frozen=True, kw_only=True)
class FeatureRow:
    """One patient's features, with plain volumes."""

    name: str
    fingerprint: str
    group: str
    features: dict[str, float]
    body_surface_m2: float | None

    def inputs(self, *, use_body_size: bool) -> dict[str, float]:
        return indexed(self.features, self.body_surface_m2 if use_body_size else None)


def feature_row(patient: Patient, models: Models) -> FeatureRow | None:
    """As the pipeline reports them for ED and ES, or `None` if it withholds any."""
    exam = patient.exam
    try:
        features = analyse(Exam(short_axis=exam.short_axis), models).result.features
    except Refusal:
        return None
    known = {name: value for name, value in features.items() if value is not None}
    if patient.group not in PATTERNS or len(known) < len(FEATURES):
        return None
    return FeatureRow(
        name=patient.name,
        fingerprint=patient.fingerprint,
        group=patient.group,
        features=known,
        body_surface_m2=exam.subject.body_surface_m2,
    )


def _fit_step(
    label: str, names: Sequence[str], rows: list[tuple[str, dict[str, float]]]
) -> Classifier:
    groups, features = zip(*rows, strict=True)
    weights = [UNMATCHED_WEIGHTS.get(label, 1) if group == UNMATCHED else 1 for group in groups]
    matches = [group == label for group in groups]
    fitted = fit_logistic(
        features, matches, names, inverse_penalty=INVERSE_REGULARISATION, weights=weights
    )
    return Classifier(
        label=label,
        coefficients=dict(fitted.coefficients),
        intercept=fitted.intercept,
        means={name: float(np.mean([row[name] for row in features])) for name in names},
    )


def fit_cascade(
    rows: Sequence[FeatureRow], *, use_body_size: bool, steps: StepFeatures = STEPS
) -> Cascade:
    """Each step learns from the groups that can still reach it."""
    remaining = [
        (row.group, row.inputs(use_body_size=use_body_size))
        for row in rows
        if row.body_surface_m2 or not use_body_size
    ]
    if missing := {*steps, UNMATCHED} - {group for group, _ in remaining}:
        raise DatasetError(
            f"The cascade needs patients of every Group, with Height and Weight; there are none "
            f"of {', '.join(sorted(missing))}."
        )
    groups = {
        label: {
            name: np.quantile(
                [features[name] for group, features in remaining if group == label],
                [0, 0.25, 0.5, 0.75, 1],
            )
            .round(4)
            .tolist()
            for name in FEATURES
        }
        for label in PATTERNS
    }
    classifiers = []
    for label, names in steps.items():
        classifiers.append(_fit_step(label, names, remaining))
        remaining = [row for row in remaining if row[0] != label]
    return Cascade(indexed=use_body_size, classifiers=tuple(classifiers), groups=groups)
