"""Builds stacks from loops, with slices that were acquired again put in their place."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from dicom_io.selection.loops import Loop, grouped
from pipeline.types import MIN_SLICES, Refusal, check_size

APEX_DIRECTION = np.array([0.62, -0.55, -0.56])
"""Where the long axis of a typical heart points: left, anterior and inferior."""
PARALLEL_DEGREES = 2.0
REPLANNED_DEGREES = 15.0
SAME_SLICE_MM = 1.0
SIMILAR_BEAT = 0.82
"""The shorter of two beats over the longer. Stress shortens the beat by far more."""
IRREGULAR_BEAT = 0.68
NEXT_BREATH_HOLD_S = 150
FAR_SLICES = 3.5
MUCH_LONGER = 1.5


def degrees_between(one: NDArray[np.float64], other: NDArray[np.float64]) -> float:
    cosine = abs(one @ other) / np.linalg.norm(one) / np.linalg.norm(other)
    return float(np.degrees(np.arccos(min(cosine, 1))))


@dataclass(eq=False)
class Stack:
    loops: list[Loop]
    replaced: list[Loop] = field(default_factory=list)
    """Earlier takes that gave way to later ones."""
    spare: list[Loop] = field(default_factory=list)
    """Later takes that were incomplete or did not fit."""

    @property
    def normal(self) -> NDArray[np.float64]:
        """Toward where the apex should be."""
        normal = self.loops[0].plane.normal
        return normal if normal @ APEX_DIRECTION >= 0 else -normal

    def depth_mm(self, loop: Loop) -> float:
        """Taken at the middle of the image, where rounded orientations matter least."""
        plane = loop.plane
        middle = (np.array(plane.shape) - 1) / 2 * plane.spacing_mm @ plane.axes
        return float((loop.first.position_mm + middle) @ self.normal)

    @property
    def ordered(self) -> list[Loop]:
        return sorted(self.loops, key=self.depth_mm)

    @property
    def depths_mm(self) -> NDArray[np.float64]:
        return np.sort([self.depth_mm(loop) for loop in self.loops])

    @property
    def span_mm(self) -> float:
        return float(np.ptp(self.depths_mm))

    @property
    def spacing_mm(self) -> float:
        """Low among the gaps, so that holes do not widen it."""
        if len(self.loops) < 2:
            return self.loops[0].protocol.thickness_mm or 5
        return float(np.quantile(np.diff(self.depths_mm), 0.25, method="lower"))

    @property
    def beat_ms(self) -> float | None:
        beats = [loop.beat_ms for loop in self.loops if loop.beat_ms]
        return float(np.median(beats)) if beats else None

    @property
    def phases(self) -> int:
        return max(max(len(loop.phases), loop.declared_phases) for loop in self.loops)

    @property
    def obliquity(self) -> float:
        """Degrees from the typical short axis."""
        return degrees_between(self.normal, APEX_DIRECTION)

    def beats_like(self, other: "Stack", ratio: float = SIMILAR_BEAT) -> bool:
        beats = self.beat_ms, other.beat_ms
        return not (beats[0] and beats[1]) or (ratio <= beats[0] / beats[1] <= 1 / ratio)

    def distances_mm(self, other: "Stack") -> NDArray[np.float64]:
        """From each of the other's slices to the nearest of these."""
        depths = np.array([self.depth_mm(loop) for loop in other.loops])
        return np.asarray(np.abs(depths[:, None] - self.depths_mm).min(1))

    def fault(self) -> Refusal | None:
        """Why the stack cannot be measured, as far as its headers tell."""
        loops, count = self.ordered, len(self.loops)
        phases = max(len(loop.phases) for loop in loops)
        try:
            for plane in {loop.plane for loop in loops}:
                row_mm, column_mm = plane.spacing_mm
                check_size((phases, count, *plane.shape), (row_mm, column_mm))
        except Refusal as refusal:
            return refusal
        for number, loop in enumerate(loops, 1):
            if fault := loop.fault(f"Slice {number} of {count}", phases):
                return fault
        if count < MIN_SLICES:
            return Refusal(
                "too_few_slices",
                f"The short-axis stack has {count} slices and needs {MIN_SLICES}. "
                "Send it from base to apex.",
            )
        gaps = np.diff(self.depths_mm)
        if gaps.max() > 1.5 * self.spacing_mm:
            after = int(gaps.argmax())
            return Refusal(
                "missing_slice",
                f"Slices {after + 1} and {after + 2} of {count} ({loops[after].series.name}) are "
                f"{gaps.max():.1f} mm apart, and others {self.spacing_mm:.1f} mm. "
                "Send the slices between them.",
            )
        return None


def _parallel(one: Stack, other: Stack, degrees: float = PARALLEL_DEGREES) -> bool:
    return degrees_between(one.normal, other.normal) <= degrees


def _patient_was_moved(stack: Stack, block: Stack) -> bool:
    """A frame of reference counts only if slices share it: anonymisers give a series its own."""
    old, new = ({loop.frame_of_reference for loop in part.loops} for part in (stack, block))
    shared = len(stack.loops) > 1 and len(old) == 1
    return shared and None not in old | new and not old & new


def _abuts(stack: Stack, block: Stack) -> bool:
    """Whether the sweep plainly goes on, after contrast was given or the thickness changed."""
    spacing_mm = max(stack, block, key=lambda part: len(part.loops)).spacing_mm
    step = stack.distances_mm(block).min() / spacing_mm
    return bool(0.75 <= step <= 1.25) and stack.phases == block.phases and stack.beats_like(block)


def _continues(stack: Stack, block: Stack) -> bool:
    """Whether `block` is more of the same sweep, and not a second one."""
    last, new = stack.loops[-1], block.loops[0]
    if not _parallel(stack, block) or _patient_was_moved(stack, block):
        return False
    if not last.protocol.acquires_like(new.protocol):
        return last.protocol.looks_like(new.protocol) and _abuts(stack, block)
    nearest_mm = stack.distances_mm(block).min()
    thickness_mm = new.protocol.thickness_mm or 5
    if new.series == last.series:
        return bool(nearest_mm > SAME_SLICE_MM)
    if last.protocol.name != new.protocol.name and nearest_mm > FAR_SLICES * max(
        stack.spacing_mm, thickness_mm
    ):
        return False
    if stack.beats_like(block):
        return bool(nearest_mm > max(SAME_SLICE_MM, 0.75 * min(thickness_mm, stack.spacing_mm)))
    # An irregular rhythm changes the rate from one breath-hold to the next; stress takes minutes.
    before, now = last.first.acquired_s, new.first.acquired_s
    if before is None or now is None or before == now:
        irregular = stack.beats_like(block, IRREGULAR_BEAT)
    else:
        irregular = now - before <= NEXT_BREATH_HOLD_S
    return bool(irregular and nearest_mm > 0.75 * stack.spacing_mm)


def _blocks(loops: list[Loop]) -> list[Stack]:
    """Loops that plainly belong together: one sweep within one series."""
    blocks: list[Stack] = []
    for series in grouped(loops, lambda loop: loop.series):
        blocks += _joined([Stack([loop]) for loop in series])
    place = {loop: index for index, loop in enumerate(loops)}
    return sorted(blocks, key=lambda block: place[block.loops[0]])


def _joined(blocks: list[Stack]) -> list[Stack]:
    sweeps: list[Stack] = []
    for block in blocks:
        sweep = next((s for s in reversed(sweeps) if _continues(s, block)), None)
        if sweep:
            sweep.loops += block.loops
        else:
            sweeps.append(block)
    return sweeps


def _like_for_like(stack: Stack, later: Stack) -> bool:
    old, new = stack.loops[0], later.loops[0]
    declared = {old.declared_phases, new.declared_phases} - {0}
    return (
        _parallel(stack, later, REPLANNED_DEGREES)
        and old.protocol.repeats(new.protocol)
        and stack.beats_like(later)
        and (len(declared) < 2 or later.fault() is None)
    )


def _fits_slice_by_slice(stack: Stack, later: Stack) -> bool:
    distances = stack.distances_mm(later)
    on_grid = (distances <= SAME_SLICE_MM) | (distances > 0.75 * stack.spacing_mm)
    spaces = {loop.frame_of_reference for loop in (stack.loops[-1], later.loops[0])} - {None}
    same_phases = later.phases == stack.phases or later.fault() is not None
    return _parallel(stack, later) and bool(on_grid.all()) and len(spaces) < 2 and same_phases


def _covers(stack: Stack, later: Stack) -> bool:
    """Whether a stack that was planned anew is complete, and far longer or as dense and long."""
    depths, slack = [stack.depth_mm(loop) for loop in later.loops], 0.75 * later.spacing_mm
    reaches = (
        min(depths) <= stack.depths_mm[0] + slack and max(depths) >= stack.depths_mm[-1] - slack
    )
    longer = later.span_mm > stack.span_mm + slack
    dense = later.spacing_mm <= 1.3 * stack.spacing_mm or stack.fault() is not None
    much_longer = later.span_mm >= MUCH_LONGER * stack.span_mm
    return later.fault() is None and (much_longer or (dense and (bool(reaches) or longer)))


def _absorb(stack: Stack, later: Stack) -> None:
    """Put a like-for-like repeat in place of what it repeats."""
    if not _fits_slice_by_slice(stack, later):
        if _covers(stack, later):
            stack.replaced += stack.loops
            stack.loops = later.loops
        else:
            stack.spare += later.loops
        return
    phases = stack.phases
    for loop in later.loops:
        old = min(stack.loops, key=lambda o: abs(stack.depth_mm(o) - stack.depth_mm(loop)))
        if abs(stack.depth_mm(old) - stack.depth_mm(loop)) > SAME_SLICE_MM:
            stack.loops.append(loop)
        elif len(loop.phases) == phases and loop.fault("") is None:
            stack.loops[stack.loops.index(old)] = loop
            stack.replaced.append(old)
        else:
            stack.spare.append(loop)


def build_stacks(loops: list[Loop]) -> list[Stack]:
    """`loops` and the result are in order of acquisition."""
    stacks: list[Stack] = []
    for sweep in _joined(_blocks(loops)):
        earlier = next((stack for stack in stacks if _like_for_like(stack, sweep)), None)
        if earlier:
            _absorb(earlier, sweep)
        else:
            stacks.append(sweep)
    return stacks
