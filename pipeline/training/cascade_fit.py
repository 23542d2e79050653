"""Fits the cascade with scikit-learn, on features that this pipeline measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from pipeline.data.acdc import DatasetError, Patient
from pipeline.data.nifti import subject_from_info
from pipeline.geometry.heart import Heart
from pipeline.interpret.cascade import UNMATCHED, Cascade, Classifier
from pipeline.interpret.features import indexed, lv_features, motion_features, rv_features
from pipeline.measurements import FEATURES, PATTERNS
from pipeline.motion.tracking import track, tracked_slices
from pipeline.networks.models import Models
from pipeline.training.cases import cycle_motion_features
from pipeline.types import RV

Steps = Mapping[str, Sequence[str]]

PAPER_STEPS: Steps = {
    "RVA": ("rv_edv", "rv_ef", "rv_lv_ratio"),
    "HCM": ("lv_ef", "myocardium_cavity_ratio", "max_thickness"),
    "DCM": ("lv_esv", "rmd", "tmd"),
    "MINF": ("lv_ef",),
}
"""Zheng 2019, Table 2."""
STEPS: Steps = {
    **PAPER_STEPS,
    "RVA": (*PAPER_STEPS["RVA"], "es_rv_lv_ratio"),
    "DCM": (*PAPER_STEPS["DCM"], "es_thickness_spread"),
}
INVERSE_REGULARISATION = 10
DISPARITIES, EVEN_SHARE = ("rmd", "tmd", "es_thickness_spread"), 0.6


@dataclass(frozen=True, kw_only=True)
class Row:
    """One patient's features, with plain volumes."""

    name: str
    fingerprint: str
    group: str
    features: dict[str, float]
    body_surface_m2: float | None

    def inputs(self, *, use_body_size: bool) -> dict[str, float]:
        return indexed(self.features, self.body_surface_m2 if use_body_size else None)


@torch.inference_mode()
def feature_row(heart: Heart, patient: Patient, models: Models) -> Row | None:
    """Motion is taken over the cycle where it was recorded, and from ED to ES otherwise."""
    slices = tracked_slices(heart)
    measurable = slices and heart.es_wall.closed.any() and heart.volume_ml(RV)[heart.ed_phase]
    if patient.group not in PATTERNS or not measurable:
        return None
    motion = cycle_motion_features(heart, patient, models) or motion_features(
        track(heart, slices, models), heart.ed_phase
    )
    return Row(
        name=patient.name,
        fingerprint=patient.fingerprint,
        group=patient.group,
        features=lv_features(heart) | rv_features(heart) | motion,
        body_surface_m2=subject_from_info(patient.info).body_surface_m2,
    )


def _with_even_walls(rows: list[tuple[str, dict[str, float]]]) -> list[dict[str, float]]:
    """Copies of the NOR patients with less disparity, which is no sign of any disease.

    Evenness tells DCM from an infarct. Without these, enough of it would outweigh a usual size.
    """
    return [
        features | {name: EVEN_SHARE * features[name] for name in DISPARITIES}
        for group, features in rows
        if group == UNMATCHED
    ]


def _fit_step(
    label: str, names: Sequence[str], rows: list[tuple[str, dict[str, float]]]
) -> Classifier:
    copies = _with_even_walls(rows) if set(names) & set(DISPARITIES) else []
    examples = [*rows, *((UNMATCHED, features) for features in copies)]
    inputs = np.array([[features[name] for name in names] for _, features in examples])
    # Unscaled, as in the paper, the penalty would fall on fractions and spare millilitres.
    scaler = StandardScaler().fit(inputs[: len(rows)])
    model = LogisticRegression(
        C=INVERSE_REGULARISATION, solver="liblinear", intercept_scaling=10, random_state=0
    )
    model.fit(scaler.transform(inputs), [group == label for group, _ in examples])
    coefficients = model.coef_[0] / scaler.scale_
    return Classifier(
        label=label,
        coefficients=dict(zip(names, coefficients.tolist(), strict=True)),
        intercept=float(model.intercept_[0] - coefficients @ scaler.mean_),
        means=dict(zip(names, scaler.mean_.tolist(), strict=True)),
    )


def fit_cascade(rows: Sequence[Row], *, use_body_size: bool, steps: Steps = STEPS) -> Cascade:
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
