"""Builds stacks from loops, with slices that were acquired again put in their place."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dicom_io.reading.grid import Floats
from dicom_io.reading.kinds import Protocol
from dicom_io.selection.grouping import grouped
from dicom_io.selection.loops import GAP_STEPS, Loop
from pipeline.types import MIN_SLICES, Refusal, check_size

APEX_DIRECTION = np.array([0.62, -0.55, -0.56])
"""Where the long axis of a typical heart points: left, anterior and inferior."""
MIRROR = np.array([-1.0, 1, 1])
USUAL_OBLIQUITY = 45.0
"""Degrees from that direction, within which nearly every heart lies."""
PARALLEL_DEGREES, SAME_VIEW_DEGREES = 2.0, 20.0
SAME_SLICE_MM = 1.0
CLEARANCE = 0.75
"""Slices that are closer than this share of their spacing overlap."""
NEAR_SLICES = 3.5
SIMILAR_BEAT, IRREGULAR_BEAT = 0.82, 0.68
"""The shorter of two beats over the longer. Stress shortens the beat by far more."""
NEXT_BREATH_HOLD_S = 150


def degrees_between(one: Floats, other: Floats) -> float:
    cosine = abs(one @ other) / np.linalg.norm(one) / np.linalg.norm(other)
    return float(np.degrees(np.arccos(min(cosine, 1))))


def _middle_mm(loop: Loop) -> Floats:
    """Of the image, where rounded orientations matter least."""
    plane = loop.plane
    offset_mm = (np.array(plane.shape) - 1) / 2 * plane.spacing_mm @ plane.axes
    return np.asarray(loop.first.position_mm + offset_mm)


@dataclass(frozen=True, eq=False)
class Stack:
    loops: tuple[Loop, ...]
    replaced: tuple[Loop, ...] = ()
    """Earlier takes that gave way to later ones."""
    lenders: tuple[Stack, ...] = ()
    """Other stacks, whose slices fill or extend this one."""
    superseded: bool = False

    @property
    def protocol(self) -> Protocol:
        return self.loops[0].protocol

    @cached_property
    def mirror(self) -> Floats:
        """`MIRROR` if the heart lies on the right. The long-axis planes of a heart on the left
        come near that short axis too, so unless the angle is plain, the place must agree."""
        normal, x_mm = self.loops[0].plane.normal, np.mean([_middle_mm(s)[0] for s in self.loops])
        left, right = (degrees_between(normal * side, APEX_DIRECTION) for side in (1, MIRROR))
        limit = USUAL_OBLIQUITY if x_mm < 0 else SAME_VIEW_DEGREES
        return MIRROR if right < min(left, limit) else np.ones(3)

    @property
    def right_sided(self) -> bool:
        return self.mirror is MIRROR

    @cached_property
    def normal(self) -> Floats:
        """Toward where the apex should be."""
        normal = self.loops[0].plane.normal
        return normal if (normal * self.mirror) @ APEX_DIRECTION >= 0 else -normal

    @property
    def obliquity(self) -> float:
        return degrees_between(self.normal * self.mirror, APEX_DIRECTION)

    def depth_mm(self, loop: Loop) -> float:
        return float(_middle_mm(loop) @ self.normal)

    @cached_property
    def ordered(self) -> list[Loop]:
        return sorted(self.loops, key=self.depth_mm)

    @cached_property
    def depths_mm(self) -> Floats:
        return np.array([self.depth_mm(loop) for loop in self.ordered])

    @cached_property
    def spacing_mm(self) -> float:
        """Low among the gaps, so that holes do not widen it."""
        if len(self.loops) < 2:
            return self.protocol.thickness_mm or 5
        return float(np.quantile(np.diff(self.depths_mm), 0.25, method="lower"))

    @cached_property
    def pace_ms(self) -> float | None:
        paces = [loop.pace_ms for loop in self.loops if loop.pace_ms]
        return float(np.median(paces)) if paces else None

    def faster_than(self, other: Stack, ratio: float = SIMILAR_BEAT) -> bool:
        return bool(self.pace_ms and other.pace_ms and self.pace_ms < ratio * other.pace_ms)

    def beats_like(self, other: Stack, ratio: float = SIMILAR_BEAT) -> bool:
        return not (self.faster_than(other, ratio) or other.faster_than(self, ratio))

    def same_view(self, other: Stack) -> bool:
        return degrees_between(self.normal, other.normal) <= SAME_VIEW_DEGREES

    def distance_mm(self, loop: Loop) -> float:
        return float(np.abs(self.depth_mm(loop) - self.depths_mm).min())

    def aligned(self, other: Stack) -> bool:
        """Parallel, with the patient unmoved. A frame of reference counts only if slices share
        it: anonymisers give a series its own."""
        spaces = [{loop.frame_of_reference for loop in part.loops} for part in (self, other)]
        shared = any(len(p.loops) > len(s) == 1 for p, s in zip((self, other), spaces, strict=True))
        moved = shared and None not in spaces[0] | spaces[1] and not spaces[0] & spaces[1]
        return not moved and degrees_between(self.normal, other.normal) <= PARALLEL_DEGREES

    def fits(self, other: Stack) -> bool:
        """Whether each of the other's slices is in the place of one of these, or clear of them."""
        clear_mm = CLEARANCE * self.spacing_mm
        overlaps = (SAME_SLICE_MM < self.distance_mm(loop) <= clear_mm for loop in other.loops)
        return self.aligned(other) and not any(overlaps)

    def slice_at(self, loop: Loop) -> Loop | None:
        apart_mm = np.abs(self.depth_mm(loop) - self.depths_mm)
        return self.ordered[apart_mm.argmin()] if apart_mm.min() <= SAME_SLICE_MM else None

    def with_slice(self, loop: Loop) -> Stack:
        old = self.slice_at(loop)
        loops = [loop if own is old else own for own in self.loops] if old else [*self.loops, loop]
        return replace(self, loops=tuple(loops))

    @cached_property
    def fullest(self) -> Loop:
        return max(self.loops, key=lambda loop: len(loop.phases))

    @cached_property
    def fault(self) -> Refusal | None:
        """Why the stack cannot be measured, as far as its headers tell."""
        loops, count = self.ordered, len(self.loops)
        try:
            for plane in {loop.plane for loop in loops}:
                row_mm, column_mm = plane.spacing_mm
                check_size((len(self.fullest.phases), count, *plane.shape), (row_mm, column_mm))
        except Refusal as refusal:
            return refusal
        for number, loop in enumerate(loops, 1):
            if fault := loop.fault(f"Slice {number} of {count}", self.fullest):
                return fault
        if count < MIN_SLICES:
            cause = f"The short-axis stack has {count} slices and needs {MIN_SLICES}."
            return Refusal("too_few_slices", f"{cause} Send it from base to apex.")
        gaps = np.diff(self.depths_mm)
        if gaps.max() > GAP_STEPS * self.spacing_mm:
            after = int(gaps.argmax())
            return Refusal(
                "missing_slice",
                f"Slices {after + 1} and {after + 2} of {count} "
                f"({loops[after].first.instance.series.name}) are {gaps.max():.1f} mm apart, and "
                f"others {self.spacing_mm:.1f} mm. Send the slices between them.",
            )
        return None


def _continues(sweep: Stack, more: Stack) -> bool:
    """Whether `more` is more of the same sweep, and not a second one."""
    last, new = sweep.loops[-1], more.loops[0]
    if not (last.protocol.acquires_like(new.protocol) and sweep.aligned(more)):
        return False
    nearest_mm = min(map(sweep.distance_mm, more.loops))
    if last.series == new.series and len(new.series) == 1:
        return nearest_mm > SAME_SLICE_MM
    closest_mm, widest_mm = sorted((sweep.spacing_mm, new.protocol.thickness_mm or 5))
    if nearest_mm <= max(SAME_SLICE_MM, CLEARANCE * closest_mm):
        return False
    if last.protocol.name != new.protocol.name and nearest_mm > NEAR_SLICES * widest_mm:
        return False
    # An irregular rhythm changes the rate from one breath-hold to the next; stress takes minutes.
    before, now = last.first.acquired_s, new.first.acquired_s
    if before is None or now is None or before == now:
        return sweep.beats_like(more, IRREGULAR_BEAT)
    clear = nearest_mm > CLEARANCE * sweep.spacing_mm
    return sweep.beats_like(more) or (clear and now - before <= NEXT_BREATH_HOLD_S)


def _joined(parts: list[Stack]) -> list[Stack]:
    sweeps: list[Stack] = []
    for part in parts:
        if sweep := next((s for s in reversed(sweeps) if _continues(s, part)), None):
            sweeps[sweeps.index(sweep)] = Stack(sweep.loops + part.loops)
        else:
            sweeps.append(part)
    return sweeps


def _repeated(stack: Stack, later: Stack) -> list[Stack]:
    """What a stack and a like-for-like repeat come to. What was repeated stays a candidate."""
    earlier = replace(stack, superseded=True)
    if not stack.fits(later):
        anew = replace(later, replaced=stack.replaced + stack.loops)
        return [stack, later] if later.fault else [earlier, anew]
    for loop in later.loops:
        if not (old := stack.slice_at(loop)):
            stack = stack.with_slice(loop)
        elif not loop.fault(fullest=stack.fullest):
            stack = replace(stack.with_slice(loop), replaced=(*stack.replaced, old))
    return [stack] if stack.replaced == earlier.replaced else [stack, earlier]


def build_stacks(loops: list[Loop]) -> list[Stack]:
    """`loops` and the result are in order of acquisition."""
    by_series = grouped(loops, lambda loop: frozenset(loop.series))
    parts = [part for series in by_series for part in _joined([Stack((loop,)) for loop in series])]
    stacks: list[Stack] = []
    for sweep in _joined(sorted(parts, key=lambda part: loops.index(part.loops[0]))):
        for index, stack in enumerate(stacks):
            alike = stack.protocol.repeats(sweep.protocol) and stack.beats_like(sweep)
            if alike and stack.same_view(sweep) and not stack.superseded:
                stacks[index : index + 1] = _repeated(stack, sweep)
                break
        else:
            stacks.append(sweep)
    return stacks
