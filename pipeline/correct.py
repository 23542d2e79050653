"""Measures again after a person has changed the labels, the phases or the body size."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.function import PARTS
from pipeline.geometry.heart import Heart, reversed_stack
from pipeline.geometry.labels import Labels, areas, frame_labels
from pipeline.geometry.valve import SIDES
from pipeline.geometry.wall import Floats
from pipeline.interpret.ranges import ReferenceRange
from pipeline.measure import measure
from pipeline.networks.models import Models
from pipeline.short_axis.chambers import CUT_DECIMALS
from pipeline.short_axis.outline import upload
from pipeline.stopwatch import Stopwatch
from pipeline.types import LV, RV, Analysed, Analysis, Exam, Flag, Refusal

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
    moved = phases != [base.cine.ed_phase, base.cine.es_phase]
    order = slice(None, None, 1 if base.cine.base_first else -1)
    cine = cine if base.cine.base_first else reversed_stack(cine)
    heart = Heart(
        cine=cine,
        pixels=upload(cine, models.device),
        labels=labels[:, order],
        base_first=base.cine.base_first,
        ed_phase=correction.ed_phase,
        es_phase=correction.es_phase,
        rv_phases=_rv_phases(correction, labels),
        closed=base.cine.closed,
        cut_ml=_remaining_cuts(base, correction.base.labels[:, order], labels[:, order]),
        view=frame_labels(labels[phases], cine.spacing_mm, models.framing),
        clockwise=base.cine.clockwise,
        # Entering a height must not release values that a check on the contours withheld.
        corrected=edited or moved,
    )
    return measure(heart, exam, models, ranges, Stopwatch(), corrects=base)


def _remaining_cuts(result: Analysed, before: Labels, after: Labels) -> dict[int, Floats]:
    """A plane goes on cutting the same share of a first slice that is redrawn.

    Where a person has added or dropped that slice, they have placed the base, and nothing is cut.
    """
    cuts_ml = {}
    for side, base in result.bases.items():
        first, now_first = (
            (areas(each, SIDES[side][-1]) > 0).argmax(1) for each in (before, after)
        )
        for code in (code for code in SIDES[side] if PARTS[code] in base.cut_ml):
            old, new = (areas(each[np.arange(len(each)), first], code) for each in (before, after))
            cut_ml = np.array(base.cut_ml[PARTS[code]])
            scaled = np.where((cut_ml < 0) & (old != new), cut_ml * new / old.clip(1), cut_ml)
            cuts_ml[code] = np.where(first == now_first, scaled.round(CUT_DECIMALS), 0)
    return cuts_ml


def _rv_phases(correction: Correction, labels: Labels) -> tuple[int, int]:
    """It keeps its own ED or ES, unless a person has set that phase or redrawn the RV there."""
    base, redrawn = correction.base, {phase for phase, _ in correction.images}
    redrawn = {p for p in redrawn if np.any((labels[p] == RV) != (base.labels[p] == RV))}
    chosen = correction.ed_phase, correction.es_phase
    ed, es = (
        new if new != old or (new in redrawn and own not in redrawn) else own
        for own, old, new in zip(
            base.result.extremes("rv"), base.result.extremes("lv"), chosen, strict=True
        )
    )
    return ed, es
