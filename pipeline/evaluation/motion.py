"""Scores the flow, and the choice of ED and ES."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage

from pipeline.data.acdc import Patient
from pipeline.evaluation.metrics import PHASES, STRUCTURES, Scores, dice
from pipeline.geometry.labels import label_box
from pipeline.geometry.view import View, resample
from pipeline.motion.flow import apparent_flow, follow, jacobian_determinant, middle_slices
from pipeline.networks.models import Models
from pipeline.short_axis.outline import outline
from pipeline.stopwatch import Stopwatch
from pipeline.types import LV, MYOCARDIUM, RV, Refusal


@torch.inference_mode()
def flow_scores(view: View, patient: Patient, models: Models) -> Scores:
    """Zheng 2019, Table 3: the expert's ES masks warped to ED, in 2D, on the source grid."""
    slices = list(middle_slices(patient.labels[0], skip_base=0.2, skip_apex=0.2))
    if not slices:
        return {}
    pixels = torch.from_numpy(patient.images[:, slices]).to(models.device)
    flow = apparent_flow(resample(pixels, patient.spacing_mm, view), 0, models.flow)
    box = label_box(patient.labels, margin=12)
    ed, es = patient.labels[:, slices]
    grid = np.moveaxis(np.indices(ed.shape[1:]), 0, -1)[box] * patient.spacing_mm
    moved = follow(np.stack([grid] * len(slices)), flow, view)[1] / patient.spacing_mm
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
    inside = resample(muscle, patient.spacing_mm, view)[0] > 0.5
    scores["folded_percent"] = 100 * float(
        (jacobian_determinant(flow[1]).cpu()[inside] <= 0).float().mean()
    )
    return scores


@torch.inference_mode()
def phase_choice(patient: Patient, models: Models, roll: int) -> Scores:
    """Within one phase of the expert's, or within 2% of that phase's volume."""
    if (recording := patient.recording) is None:
        return {}
    cine = patient.recorded_cine(recording).sliced(recording.box[0])
    cine = replace(cine, pixels=np.roll(cine.pixels, roll, axis=0))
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
