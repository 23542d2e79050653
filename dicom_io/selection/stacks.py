"""A stack is parallel loops. A sweep is a stack as it was acquired, with no slice taken twice."""

from functools import cached_property

import numpy as np

from dicom_io.reading.grid import Floats
from dicom_io.selection.grouping import grouped
from dicom_io.selection.loops import GAP_STEPS, Loop
from pipeline.types import MIN_SLICES, Refusal

APEX_DIRECTION = np.array([0.62, -0.55, -0.56])
"""Where the long axis of a typical heart points: left, anterior and inferior."""
MIRROR = np.array([-1.0, 1, 1])
USUAL_OBLIQUITY = 45.0
"""Degrees from that direction, within which nearly every heart lies."""
PARALLEL_DEGREES, SAME_VIEW_DEGREES = 2.0, 20.0
SAME_SLICE_MM = 1.0
CLEARANCE = 0.75
"""Slices that are closer than this share of their spacing overlap."""
SPARSE_MM = 12.0
"""Slices that are further apart give approximate volumes."""
SIMILAR_BEAT, IRREGULAR_BEAT = 0.82, 0.68
"""The shorter of two beats over the longer. Stress shortens the beat by far more."""
NEXT_BREATH_HOLD_S = 150


def degrees_between(one: Floats, other: Floats) -> float:
    return float(np.degrees(np.arccos(min(abs(one @ other), 1))))


def _mirror(normal: Floats, middle_mm: Floats) -> Floats:
    """`MIRROR` if the heart lies on the right. The long-axis planes of a heart on the left come
    near that short axis too, so unless the angle is plain, the place must agree."""
    left, right = (degrees_between(normal * side, APEX_DIRECTION) for side in (1, MIRROR))
    limit = USUAL_OBLIQUITY if middle_mm[0] < 0 else SAME_VIEW_DEGREES
    return MIRROR if right < min(left, limit) else np.ones(3)


class Stack:
    """The `loops` of one sweep stand together, so the middle one is of the usual kind."""

    def __init__(self, loops: list[Loop]) -> None:
        self.loops, usual = loops, loops[len(loops) // 2]
        self.protocol, normal = usual.protocol, usual.first.plane.normal
        self.mirror = _mirror(normal, np.mean([loop.middle_mm for loop in loops], axis=0))
        self.normal = normal if (normal * self.mirror) @ APEX_DIRECTION >= 0 else -normal
        """Toward where the apex should be."""
        self.obliquity = degrees_between(normal * self.mirror, APEX_DIRECTION)
        self.ordered = sorted(loops, key=lambda loop: loop.middle_mm @ self.normal)
        self.depths_mm: Floats = np.array([loop.middle_mm for loop in self.ordered]) @ self.normal
        self.span_mm = float(np.ptp(self.depths_mm))
        gaps_mm = np.diff(self.depths_mm).tolist() or [self.protocol.thickness_mm or 5]
        self.spacing_mm = float(np.quantile(gaps_mm, 0.25, method="lower"))
        """Low among the gaps, so that holes do not widen it."""
        self.holes = {n: g for n, g in enumerate(gaps_mm, 1) if g > GAP_STEPS * self.spacing_mm}
        """The width of each, by the number of slices before it."""
        self.pace_ms = float(np.median([loop.pace_ms for loop in loops if loop.pace_ms] or 0))
        self.spaces = [loop.first.header.uid("FrameOfReferenceUID") for loop in loops]

    def faster_than(self, other: Stack, ratio: float = SIMILAR_BEAT) -> bool:
        return 0 < self.pace_ms < ratio * other.pace_ms

    def outpaces(self, others: list[Stack]) -> bool:
        """As stress does. A few slices of another protocol say too little of the resting rate."""
        slower = [other for other in others if self.same_view(other) and self.faster_than(other)]
        return any(len(s.loops) >= MIN_SLICES or self.protocol.repeats(s.protocol) for s in slower)

    def beats_like(self, other: Stack, ratio: float = SIMILAR_BEAT) -> bool:
        return not (self.faster_than(other, ratio) or other.faster_than(self, ratio))

    def same_view(self, other: Stack) -> bool:
        return degrees_between(self.normal, other.normal) <= SAME_VIEW_DEGREES

    def like_for_like(self, other: Stack) -> bool:
        alike = self.protocol.repeats(other.protocol) and self.beats_like(other)
        return alike and self.same_view(other)

    def aligned(self, other: Stack) -> bool:
        """Parallel, with the patient unmoved. A frame of reference counts only if slices share
        it: anonymisers give each series or file its own."""
        ours, theirs = self.spaces, other.spaces
        shared = any(len(spaces) > len(set(spaces)) == 1 for spaces in (ours, theirs))
        moved = shared and all(ours + theirs) and set(ours).isdisjoint(theirs)
        return not moved and degrees_between(self.normal, other.normal) <= PARALLEL_DEGREES

    def slice_at(self, loop: Loop, within_mm: float = SAME_SLICE_MM) -> Loop | None:
        apart_mm = np.abs(loop.middle_mm @ self.normal - self.depths_mm)
        return self.ordered[apart_mm.argmin()] if apart_mm.min() <= within_mm else None

    def merged(self, other: Stack) -> Stack:
        """With the other's slices where it has none or a faulty one, if they are in line."""
        step_mm = max(self, other, key=lambda stack: len(stack.loops)).spacing_mm
        if step_mm > SPARSE_MM and abs(len(self.loops) - len(other.loops)) <= 1:
            step_mm /= 2  # each may hold every other slice
        at = {loop: self.slice_at(loop, (1 - CLEARANCE) * step_mm) for loop in other.loops}
        overlaps = any(self.slice_at(loop, CLEARANCE * step_mm) for loop in at if not at[loop])
        if other.faster_than(self) or not self.aligned(other) or overlaps:
            return self
        lent = [s for s in at if not at[s] or (at[s] in self.faults and s not in other.faults)]
        return Stack([s for s in self.loops if s not in map(at.get, lent)] + lent) if lent else self

    @cached_property
    def faults(self) -> dict[Loop, Refusal]:
        """Of the slices that are not one whole beat, in order."""
        fullest, count = max(self.loops, key=lambda loop: len(loop.phases)), len(self.loops)
        return {
            loop: fault
            for number, loop in enumerate(self.ordered, 1)
            if (fault := loop.fault(fullest, count, f"Slice {number} of {count}"))
        }

    @property
    def fault(self) -> Refusal | None:
        """Why the stack cannot be measured, as far as its headers tell."""
        count = len(self.loops)
        if self.faults:
            return next(iter(self.faults.values()))
        if count < MIN_SLICES:
            cause = f"The short-axis stack has {count} slices and needs {MIN_SLICES}."
            return Refusal("too_few_slices", f"{cause} Send it from base to apex.")
        for number, gap_mm in self.holes.items():
            series = self.ordered[number - 1].first.instance.series
            which = f"Slices {number} and {number + 1} of {count} ({series.name})"
            cause = f"{which} are {gap_mm:.1f} mm apart, and others {self.spacing_mm:.1f} mm."
            return Refusal("missing_slice", f"{cause} Send the slices between them.")
        return None


def _continues(sweep: Stack, more: Stack) -> bool:
    last, new = sweep.loops[-1], more.loops[0]
    if not (last.protocol.acquires_like(new.protocol) and sweep.aligned(more)):
        return False
    if last.series == new.series and len(new.series) == 1:
        return not any(map(sweep.slice_at, more.loops))
    clear_mm = max(SAME_SLICE_MM, CLEARANCE * min(sweep.spacing_mm, new.protocol.thickness_mm or 5))
    overlaps = any(sweep.slice_at(loop, clear_mm) for loop in more.loops)
    if overlaps or last.protocol.name != new.protocol.name:
        return False
    # An irregular rhythm changes the rate from one breath-hold to the next; stress takes minutes.
    before, now = last.first.acquired_s, new.first.acquired_s
    if before is None or now is None or before == now:
        return sweep.beats_like(more, IRREGULAR_BEAT)
    return sweep.beats_like(more) or now - before <= NEXT_BREATH_HOLD_S


def _joined(parts: list[Stack]) -> list[Stack]:
    sweeps: list[Stack] = []
    for part in parts:
        open_sweeps = [sweep for sweep in reversed(sweeps) if _continues(sweep, part)]
        if sweep := max(open_sweeps, key=part.beats_like, default=None):
            sweeps[sweeps.index(sweep)] = Stack(sweep.loops + part.loops)
        else:
            sweeps.append(part)
    return sweeps


def find_sweeps(loops: list[Loop]) -> list[Stack]:
    """`loops` and the result are in order of acquisition."""
    by_series = grouped(loops, lambda loop: loop.series)
    parts = [part for series in by_series for part in _joined([Stack([loop]) for loop in series])]
    return _joined(sorted(parts, key=lambda part: loops.index(part.loops[0])))
