"""Measures again after a person has changed the labels, the planes, the phases or the body size."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.geometry.base import Ventricles
from pipeline.geometry.heart import Heart, reversed_stack
from pipeline.geometry.labels import Labels, frame_labels
from pipeline.geometry.valve import SIDES, slab_faces_mm
from pipeline.geometry.wall import Floats
from pipeline.interpret.ranges import ReferenceRange
from pipeline.measure import measure
from pipeline.networks.models import Models
from pipeline.quality.checks import Scrutiny
from pipeline.short_axis.outline import upload
from pipeline.stopwatch import Stopwatch
from pipeline.types import LV, RV, Analysed, Analysis, Cine, Exam, Flag, Refusal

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
    rv_phases: tuple[int | None, int | None] = (None, None)
    planes: Mapping[str, Mapping[int, float]] = field(default_factory=dict)
    """By ventricle, at ED (0) or ES (1): how many slices lie above its valve plane."""
    images: Mapping[tuple[int, int], NDArray[np.uint8]] = field(default_factory=dict)
    """New labels, by phase and slice. They apply after the planes."""
    redrawn_before: Collection[tuple[int, int]] = ()
    """The places of the `images` of the corrections that led to `base`."""
    mended: bool = False
    """Whether this correction or one of those changed a contour, a plane or a phase."""
    overruled: Collection[str] = ()
    """The codes of faults, in this correction or those."""
    machine_phases: tuple[int, int] | None = None
    """ED and ES before those corrections."""


@torch.inference_mode()
def correct(
    exam: Exam,
    correction: Correction,
    models: Models,
    ranges: Iterable[ReferenceRange] = (),
) -> Analysis:
    base = correction.base.result
    if base.body["surface_m2"] and not exam.subject.body_surface_m2:
        raise Refusal("implausible_body_size", "That height and weight are not plausible together.")
    cine = exam.short_axis if base.cine.base_first else reversed_stack(exam.short_axis)
    phases = {"lv": (correction.ed_phase, correction.es_phase), "rv": _rv_phases(correction)}
    drawn, stack = correction.base, exam.short_axis
    after = before = Ventricles.of(
        base, drawn.labels, drawn.above_valves, stack.slice_positions_mm, stack.spacing_mm
    )
    for side, places in correction.planes.items():
        after = after.with_plane(side, phases[side], places)
    last = base.cine.slices - 1
    after = after.redrawn(
        {
            (phase, index if base.cine.base_first else last - index): image
            for (phase, index), image in correction.images.items()
        }
    )
    extremes = after.labels[list(phases["lv"])]
    if ((extremes == LV).any(axis=(2, 3)).sum(1) < 3).any():
        raise Refusal("no_heart", "Fewer than 3 slices have an LV cavity. Draw it in the others.")
    redrawn = Counter(index for _, index in {*correction.images, *correction.redrawn_before})
    if any(count < base.cine.phases for count in redrawn.values()):
        exam = replace(exam, flags=(*exam.flags, UNCORRECTED))
    machine_phases = correction.machine_phases or base.extremes("lv")
    heart = Heart(
        cine=cine,
        pixels=upload(cine, models.device),
        labels=after.labels,
        above_valves=after.offers,
        base_first=base.cine.base_first,
        ed_phase=correction.ed_phase,
        es_phase=correction.es_phase,
        rv_phases=phases["rv"],
        closed=base.cine.closed,
        cut_ml=after.cut_ml,
        planes_mm={side: _planes_mm(base, side, before, after, cine) for side in SIDES},
        view=frame_labels(extremes, cine.spacing_mm, models.framing),
        clockwise=base.cine.clockwise,
        corrected=bool(correction.mended or redrawn or correction.planes)
        or phases["lv"] != machine_phases,
    )
    scrutiny = Scrutiny.after(base, correction.overruled, machine_phases)
    return measure(heart, exam, models, ranges, Stopwatch(), correction.base, scrutiny)


def _planes_mm(
    base: Analysed, side: str, before: Ventricles, after: Ventricles, cine: Cine
) -> Floats:
    """A plane that has not moved keeps its place, which may lie above the stack."""
    faces_mm = slab_faces_mm(cine.slice_positions_mm) - cine.slice_positions_mm[0]
    moved_mm = np.interp(after.planes[side], np.arange(len(faces_mm)), faces_mm)
    stored_mm = base.bases[side].plane_mm if side in base.bases else ()
    return np.where(after.planes[side] == before.planes[side], stored_mm or moved_mm, moved_mm)


def _rv_phases(correction: Correction) -> tuple[int, int]:
    """Unless they are given, it keeps its own ED or ES, but follows a person who has set the LV's
    or redrawn the RV there."""
    base = correction.base

    def differs(place: tuple[int, int], image: Labels) -> bool:
        return bool(np.any((image == RV) != (base.labels[place] == RV)))

    redrawn = {place[0] for place, image in correction.images.items() if differs(place, image)}
    chosen = correction.ed_phase, correction.es_phase
    ed, es = (
        (new if new != old or (new in redrawn and own not in redrawn) else own)
        if given is None
        else given
        for given, own, old, new in zip(
            correction.rv_phases,
            base.result.extremes("rv"),
            base.result.extremes("lv"),
            chosen,
            strict=True,
        )
    )
    return ed, es
