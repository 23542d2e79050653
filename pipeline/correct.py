"""Measures again after a person has changed the labels, the phases or the body size."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.analyse import measure
from pipeline.findings import ReferenceRange
from pipeline.heart import Heart, frame_labels, reversed_stack
from pipeline.models import Models
from pipeline.outline import upload
from pipeline.stopwatch import Stopwatch
from pipeline.types import LV, Analysis, Cine, Flag, Refusal

UNCORRECTED = Flag(
    "uncorrected_phases",
    "Contours were corrected by hand in some phases. The volume curves and the peak ejection and "
    "filling rates still rest on the machine's contours in the others.",
)


@dataclass(frozen=True, kw_only=True)
class Correction:
    ed_phase: int
    es_phase: int
    images: Mapping[tuple[int, int], NDArray[np.uint8]] = field(default_factory=dict)
    """New labels, by phase and slice."""


@torch.inference_mode()
def correct(
    cine: Cine,
    base: Analysis,
    correction: Correction,
    models: Models,
    ranges: Iterable[ReferenceRange] = (),
) -> Analysis:
    labels = base.labels.copy()
    for place, image in correction.images.items():
        labels[place] = image
    phases = [correction.ed_phase, correction.es_phase]
    if any((labels[phase] == LV).any(axis=(1, 2)).sum() < 3 for phase in phases):
        raise Refusal("no_heart", "Fewer than 3 slices have an LV cavity. Draw it in the others.")
    edited = bool(correction.images) or UNCORRECTED in base.flags
    if edited:
        cine = replace(cine, flags=(*cine.flags, UNCORRECTED))
    if not base.base_first:
        cine, labels = reversed_stack(cine), labels[:, ::-1]
    heart = Heart(
        cine=cine,
        pixels=upload(cine, models.device),
        labels=labels,
        base_first=base.base_first,
        ed_phase=correction.ed_phase,
        es_phase=correction.es_phase,
        view=frame_labels(labels[phases], cine.spacing_mm, models.framing),
        clockwise=base.clockwise,
        # Entering a height must not release values that a check on the contours withheld.
        corrected=edited or phases != [base.ed_phase, base.es_phase],
    )
    return measure(heart, models, ranges, Stopwatch())
