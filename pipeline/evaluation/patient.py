"""Everything that is scored on one unseen patient, through the code that users get."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pipeline.analyse import analyse
from pipeline.correct import Correction, correct
from pipeline.data.acdc import Patient
from pipeline.evaluation.metrics import PHASES, STRUCTURES, Scores, dice, hausdorff_95_mm
from pipeline.evaluation.motion import flow_scores
from pipeline.geometry.labels import Labels, frame_labels
from pipeline.measurements import MEASUREMENTS
from pipeline.networks.models import Models
from pipeline.types import Analysis, Diagnosis, Exam, Numbers, Refusal

VALUES = (
    "lv_edv_ml",
    "lv_esv_ml",
    "lv_ef_percent",
    "lv_mass_g",
    "lv_max_wall_mm",
    "rv_edv_ml",
    "rv_esv_ml",
    "rv_ef_percent",
)
OFF_CENTRE_MM = 80.0
CLOSE_EDV = 0.05
MISSING_SLICES = (1, 2)


def moved_off_centre(patient: Patient, rng: Generator) -> Patient:
    """Padded with zeros so that the heart lies 40 to 80 mm from the middle of the images."""
    angle, spacing = rng.uniform(0, 2 * np.pi), np.array(patient.spacing_mm)
    offset = (
        rng.uniform(0.5, 1) * OFF_CENTRE_MM * np.array([np.sin(angle), np.cos(angle)]) / spacing
    )
    middle = np.argwhere(patient.labels)[:, 2:].mean(0) - offset
    sides = np.array(patient.labels.shape[2:])
    half = np.maximum(middle, sides - middle) + 8
    pads = np.c_[half - middle, half - (sides - middle)].round().astype(int)
    widths = [(0, 0), (0, 0), *pads.tolist()]
    column, row, first = (int(n) for n in patient.info.get("CineOrigin", "0 0 0").split())
    origin = f"{column + pads[1, 0]} {row + pads[0, 0]} {first}"
    return replace(
        patient,
        images=np.pad(patient.images, widths),
        labels=np.pad(patient.labels, widths),
        info=patient.info | {"CineOrigin": origin},
    )


def _overlap(labels: NDArray[np.uint8], patient: Patient) -> Scores:
    spacing, scores = (patient.slice_spacing_mm, *patient.spacing_mm), {}
    for name, code in STRUCTURES.items():
        for phase, found, true in zip(PHASES, labels == code, patient.labels == code, strict=True):
            scores[f"dice_{name}_{phase}"] = dice(found, true)
            scores[f"hd95_{name}_{phase}"] = hausdorff_95_mm(found, true, spacing)
    return scores


def attempt(exam: Exam, models: Models) -> Analysis | Refusal:
    try:
        return analyse(exam, models)
    except Refusal as refusal:
        return refusal


def values_of(found: Analysis | Refusal) -> Numbers:
    return found.result.values if isinstance(found, Analysis) else dict.fromkeys(MEASUREMENTS)


def all_segments(analysis: Analysis) -> dict[str, Any]:
    return {**analysis.result.segments, **analysis.withheld_segments}


def _outcome(found: Analysis | Refusal) -> str:
    """The codes of whatever refused the patient or flagged it."""
    if isinstance(found, Refusal):
        return found.code
    return " ".join(f.code for f in found.result.flags if f.code not in ("few_phases", "no_timing"))


def against_expert(found: Analysis | Refusal, expert: Mapping[str, float]) -> Scores:
    """Each value, the expert's, and the ends of its interval."""
    intervals = found.result.intervals if isinstance(found, Analysis) else {}
    values = values_of(found)
    scores: Scores = {}
    for key in VALUES:
        low, high = intervals.get(key, (None, None))
        scores |= {
            key: values[key],
            f"expert_{key}": expert.get(key),
            f"low_{key}": low,
            f"high_{key}": high,
        }
    return scores


def _without_base(patient: Patient, missing: int, models: Models) -> str:
    """What becomes of the EDV."""
    scores = against_expert(attempt(patient.without_base(missing), models), patient.expert_values)
    edv, true, low, high = (scores[f"{k}lv_edv_ml"] for k in ("", "expert_", "low_", "high_"))
    if edv is None:
        return "withheld"
    if abs(edv / true - 1) <= CLOSE_EDV:
        return "within 5%"
    return "in its interval" if low is not None and low <= true <= high else "wrong"


def _expert_segments(found: Analysis, exam: Exam, labels: Labels, models: Models) -> Scores:
    """The segments from the expert's contours, as if a reviewer had drawn them."""
    images = {place: labels[place] for place in np.ndindex(labels.shape[:2])}
    edit = Correction(base=found, ed_phase=found.ed_phase, es_phase=found.es_phase, images=images)
    drawn = correct(exam, edit, models)
    return {"segments": all_segments(found), "expert_segments": all_segments(drawn)}


def score(patient: Patient, models: Models, rng: Generator | None) -> Scores:
    """With `rng`, the heart is moved and the phases rolled."""
    patient = moved_off_centre(patient, rng) if rng else patient
    roll, exam = int(rng.integers(2)) if rng else 0, patient.exam
    rolled = replace(exam.short_axis, pixels=np.roll(patient.images, roll, axis=0))
    found = attempt(exam := replace(exam, short_axis=rolled), models)
    diagnosis, more = Diagnosis(), {}
    if isinstance(found, Analysis):
        labels, diagnosis = np.roll(found.labels, -roll, axis=0), found.result.diagnosis
        more = flow_scores(
            frame_labels(labels, patient.spacing_mm, models.framing), patient, models
        )
        more |= _overlap(labels, patient)
        abnormal = (f.measurement or f.code for f in found.result.findings if not f.borderline)
        more["abnormal"] = " ".join(abnormal)
        more |= _expert_segments(found, exam, np.roll(patient.labels, roll, axis=0), models)
    return {
        "patient": patient.name,
        "group": patient.group,
        "fold": models.fold,
        "label": diagnosis.label,
        "runner_up": diagnosis.runner_up,
        "outcome": _outcome(found),
        **against_expert(found, patient.expert_values),
        **{f"without_{n}": _without_base(patient, n, models) for n in MISSING_SLICES},
        **more,
    }
