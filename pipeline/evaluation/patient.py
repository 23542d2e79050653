"""Everything that is scored on one held-out patient."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage

from pipeline.data.acdc import Patient
from pipeline.evaluation.metrics import dice, hausdorff_95_mm
from pipeline.geometry.heart import Heart
from pipeline.geometry.labels import label_box
from pipeline.geometry.view import resample
from pipeline.geometry.volumes import MYOCARDIUM_G_PER_ML
from pipeline.motion.flow import apparent_flow, follow, jacobian_determinant, middle_slices
from pipeline.networks.models import Models
from pipeline.short_axis.outline import outline
from pipeline.stopwatch import Stopwatch
from pipeline.training.cases import Case, recorded_cine, run_case, two_phase_cine
from pipeline.types import LV, MYOCARDIUM, RV, Refusal

Scores = dict[str, Any]

STRUCTURES = {"lv": LV, "myocardium": MYOCARDIUM, "rv": RV}
PHASES = ("ed", "es")
VALUES = (
    "lv_edv_ml",
    "lv_esv_ml",
    "lv_ef_percent",
    "lv_mass_g",
    "rv_edv_ml",
    "rv_esv_ml",
    "rv_ef_percent",
)
OFF_CENTRE_MM = 80.0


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


def _expert_values(patient: Patient) -> dict[str, float]:
    voxel_ml = np.prod(patient.spacing_mm) * patient.slice_spacing_mm / 1000
    ml = {
        name: (patient.labels == code).sum((1, 2, 3)) * voxel_ml
        for name, code in STRUCTURES.items()
    }
    values = {"lv_mass_g": ml["myocardium"][0] * MYOCARDIUM_G_PER_ML}
    for side in (side for side in ("lv", "rv") if ml[side][0]):
        edv, esv = ml[side]
        values |= {
            f"{side}_edv_ml": edv,
            f"{side}_esv_ml": esv,
            f"{side}_ef_percent": 100 * (1 - esv / edv),
        }
    return {key: round(float(value), 2) for key, value in values.items()}


def _overlap(labels: NDArray[np.uint8], patient: Patient) -> Scores:
    spacing, scores = (patient.slice_spacing_mm, *patient.spacing_mm), {}
    for name, code in STRUCTURES.items():
        for phase, found, true in zip(PHASES, labels == code, patient.labels == code, strict=True):
            scores[f"dice_{name}_{phase}"] = dice(found, true)
            scores[f"hd95_{name}_{phase}"] = hausdorff_95_mm(found, true, spacing)
    return scores


def flow_scores(heart: Heart, patient: Patient, models: Models) -> Scores:
    """Zheng 2019, Table 3: the expert's ES masks warped to ED, in 2D, on the source grid."""
    slices = list(middle_slices(patient.labels[0], skip_base=0.2, skip_apex=0.2))
    if not slices:
        return {}
    pixels = torch.from_numpy(patient.images[:, slices]).to(models.device)
    flow = apparent_flow(resample(pixels, patient.spacing_mm, heart.view), 0, models.flow)
    box = label_box(patient.labels, margin=12)
    ed, es = patient.labels[:, slices]
    grid = np.moveaxis(np.indices(ed.shape[1:]), 0, -1)[box] * patient.spacing_mm
    moved = follow(np.stack([grid] * len(slices)), flow, heart.view)[1] / patient.spacing_mm
    scores: Scores = {}
    for name, code in STRUCTURES.items():
        warped = [
            ndimage.map_coordinates(mask, np.moveaxis(points, -1, 0), np.float32, order=1) >= 0.5
            for mask, points in zip(es == code, moved, strict=True)
        ]
        each = [dice(found, true[box]) for found, true in zip(warped, ed == code, strict=True)]
        scores[f"warped_{name}"] = [value for value in each if value is not None]
    # Where the expert drew the RV in only one phase, no flow can score above zero.
    in_both = (patient.labels[:, slices] == RV).any(axis=(2, 3)).all(0)
    scores["warped_rv_drawn_twice"] = [
        value for value, both in zip(each, in_both, strict=True) if both
    ]
    muscle = torch.from_numpy(ed == MYOCARDIUM).float()[None]
    inside = resample(muscle, patient.spacing_mm, heart.view)[0] > 0.5
    scores["folded_percent"] = 100 * float(
        (jacobian_determinant(flow[1]).cpu()[inside] <= 0).float().mean()
    )
    return scores


def phase_choice(patient: Patient, models: Models, roll: int) -> Scores:
    """Within one phase of the expert's, or within 2% of that phase's volume."""
    if (recording := patient.recording) is None:
        return {}
    cine, slices = recorded_cine(patient, recording), recording.box[0]
    cine = replace(
        cine,
        pixels=np.roll(cine.pixels[:, slices], roll, axis=0),
        slice_positions_mm=cine.slice_positions_mm[slices],
    )
    try:
        heart = outline(cine, models, Stopwatch())
    except Refusal:
        return {"ed_agrees": False, "es_agrees": False}
    curve, scores = heart.volume_ml(LV), {}
    pairs = (heart.ed_phase, recording.ed_phase), (heart.es_phase, recording.es_phase)
    for name, (found, unrolled) in zip(PHASES, pairs, strict=True):
        true = (unrolled + roll) % len(curve)
        near = (found - true + 1) % len(curve) <= 2
        scores[f"{name}_agrees"] = bool(near or abs(curve[found] / curve[true] - 1) <= 0.02)
    return scores


def phase_counts(choices: Iterable[Scores]) -> dict[str, int]:
    recorded = [choice for choice in choices if "ed_agrees" in choice]
    return {
        "cines": len(recorded),
        **{phase: sum(choice[f"{phase}_agrees"] for choice in recorded) for phase in PHASES},
        "both": sum(choice["ed_agrees"] and choice["es_agrees"] for choice in recorded),
    }


def outcome(case: Case) -> str:
    """The codes of whatever refused the patient or flagged it."""
    flags = [flag.code for flag in case.analysis.result.flags] if case.analysis else []
    usual = ("few_phases", "no_timing")
    return case.refusal.code if case.refusal else " ".join(c for c in flags if c not in usual)


@torch.inference_mode()
def score(patient: Patient, models: Models, rng: Generator | None) -> Scores:
    """With `rng`, the heart is moved and the phases rolled. Dice counts refused patients too."""
    patient = moved_off_centre(patient, rng) if rng else patient
    roll = int(rng.integers(100)) if rng else 0
    cine = two_phase_cine(patient)
    case = run_case(replace(cine, pixels=np.roll(cine.pixels, roll, axis=0)), patient, models)
    labels = np.zeros_like(patient.labels)
    if case.heart:
        labels = np.roll(case.heart.labels[:, :: 1 if case.heart.base_first else -1], -roll, axis=0)
    true = _expert_values(patient)
    return {
        "patient": patient.name,
        "group": patient.group,
        "label": case.analysis.result.diagnosis.label if case.analysis else None,
        "outcome": outcome(case),
        **_overlap(labels, patient),
        **{key: case.analysis.result.values[key] if case.analysis else None for key in VALUES},
        **{f"expert_{key}": true.get(key) for key in VALUES},
        **(flow_scores(case.heart, patient, models) if case.heart else {}),
        **phase_choice(patient, models, roll),
    }
