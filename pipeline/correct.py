"""Measures again after a person has changed the labels, the phases or the body size."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.geometry.heart import Heart, reversed_stack
from pipeline.geometry.labels import frame_labels
from pipeline.interpret.findings import ReferenceRange
from pipeline.measure import measure
from pipeline.networks.models import Models
from pipeline.short_axis.outline import upload
from pipeline.stopwatch import Stopwatch
from pipeline.types import LV, Analysis, Exam, Flag, Refusal

UNCORRECTED = Flag(
    "uncorrected_phases",
    "Contours were corrected by hand in some phases. The volume curves and the peak ejection and "
    "filling rates still rest on the machine's contours in the others.",
)


@dataclass(frozen=True, kw_only=True)
class Correction:
    base: Analysis
    """What is corrected."""
    ed_phase: int
    es_phase: int
    images: Mapping[tuple[int, int], NDArray[np.uint8]] = field(default_factory=dict)
    """New labels, by phase and slice."""


@torch.inference_mode()
def correct(
    exam: Exam,
    correction: Correction,
    models: Models,
    ranges: Iterable[ReferenceRange] = (),
) -> Analysis:
    cine, base = exam.short_axis, correction.base.result
    labels = correction.base.labels.copy()
    for place, image in correction.images.items():
        labels[place] = image
    phases = [correction.ed_phase, correction.es_phase]
    if any((labels[phase] == LV).any(axis=(1, 2)).sum() < 3 for phase in phases):
        raise Refusal("no_heart", "Fewer than 3 slices have an LV cavity. Draw it in the others.")
    edited = bool(correction.images) or UNCORRECTED in base.flags
    if edited:
        exam = replace(exam, flags=(*exam.flags, UNCORRECTED))
    if not base.cine.base_first:
        cine, labels = reversed_stack(cine), labels[:, ::-1]
    heart = Heart(
        cine=cine,
        pixels=upload(cine, models.device),
        labels=labels,
        base_first=base.cine.base_first,
        ed_phase=correction.ed_phase,
        es_phase=correction.es_phase,
        view=frame_labels(labels[phases], cine.spacing_mm, models.framing),
        clockwise=base.cine.clockwise,
        # Entering a height must not release values that a check on the contours withheld.
        corrected=edited or phases != [base.cine.ed_phase, base.cine.es_phase],
    )
    return measure(heart, exam, models, ranges, Stopwatch())
