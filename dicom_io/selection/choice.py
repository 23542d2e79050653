"""Ranks the stacks that could be measured."""

from dataclasses import replace

import numpy as np

from dicom_io.selection.loops import GAP_STEPS, Loop
from dicom_io.selection.stacks import NEAR_SLICES, USUAL_OBLIQUITY, Stack
from pipeline.types import MIN_SLICES

MAX_OBLIQUITY = 62.0
"""Long-axis views lie near 90 degrees from the typical axis."""
LV_LENGTH_MM = (60.0, 100.0)
"""A stack shorter than the first hardly holds an adult's LV; one as long as the second does."""
SPARSE_MM = 12.0
"""Slices that are further apart give approximate volumes."""


def at_rest(stacks: list[Stack]) -> list[Stack]:
    """Timing decides first, and names only among what is left."""

    def stressed(stack: Stack, earlier: Stack) -> bool:
        """A few earlier slices of another protocol say too little about the resting rate."""
        telling = len(earlier.loops) >= MIN_SLICES or stack.protocol.repeats(earlier.protocol)
        return telling and stack.same_view(earlier) and stack.faster_than(earlier)

    calm = [s for n, s in enumerate(stacks) if not any(stressed(s, e) for e in stacks[:n])]

    def plainest(stack: Stack) -> int:
        return min(other.protocol.called_special for other in calm if stack.same_view(other))

    return [stack for stack in calm if stack.protocol.called_special == plainest(stack)]


def _completed(stack: Stack, resting: list[Stack]) -> Stack:
    """With every whole slice of another resting cine that fills a hole or goes on from an end."""
    offers = [
        (loop, other)
        for other in sorted(resting, key=lambda s: (s.superseded, s.protocol.copy_rank))
        if other is not stack and not other.faster_than(stack) and stack.fits(other)
        for loop in other.loops
        if not loop.fault(fullest=other.fullest)
    ]
    reach_mm = GAP_STEPS * stack.spacing_mm
    for loop, other in sorted(offers, key=lambda offer: round(stack.distance_mm(offer[0]))):
        if own := stack.slice_at(loop):
            wanted = bool(own.fault(fullest=stack.fullest))
        else:
            wanted = stack.distance_mm(loop) <= reach_mm and stack.fits(Stack((loop,)))
        if wanted:
            stack = replace(stack.with_slice(loop), lenders=(*stack.lenders, other))
    return stack


def _span_mm(stack: Stack) -> float:
    return float(np.ptp(stack.depths_mm))


def _view_doubt(stack: Stack) -> tuple[float, ...]:
    usual = _span_mm(stack) >= LV_LENGTH_MM[0] and stack.obliquity <= USUAL_OBLIQUITY
    return len(stack.loops) < MIN_SLICES, not usual, stack.right_sided, stack.obliquity


def candidates(stacks: list[Stack]) -> list[Stack]:
    """The best first, even if it has a fault; then the others that have none. None is at stress."""
    resting = at_rest([stack for stack in stacks if stack.obliquity <= MAX_OBLIQUITY])
    possible = [s for s in (_completed(stack, resting) for stack in resting) if len(s.loops) >= 3]
    if not possible:
        return []
    view = min(possible, key=_view_doubt)
    rivals = [*resting, *(stack for stack in possible if not stack.fault)]
    enough_mm = min(LV_LENGTH_MM[1], max(_span_mm(s) for s in rivals if s.same_view(view)))

    def rank(stack: Stack) -> tuple[object, ...]:
        """Among equals, the first that was acquired."""
        return (
            not stack.same_view(view),
            _span_mm(stack) + GAP_STEPS * stack.spacing_mm < enough_mm,
            stack.fault is not None,
            stack.spacing_mm > SPARSE_MM,
            stack.superseded,
            stack.protocol.copy_rank,
            len(stack.lenders),
        )

    best, *others = sorted(possible, key=rank)
    ranked = {frozenset(best.loops): best}
    for stack in others:
        plausible = stack.same_view(view) or stack.obliquity <= USUAL_OBLIQUITY
        named = stack.protocol.called_special > best.protocol.called_special
        if plausible and not (stack.fault or named or stack.faster_than(best)):
            ranked.setdefault(frozenset(stack.loops), stack)
    return list(ranked.values())


def left_out(chosen: Stack, stacks: list[Stack]) -> dict[Loop, Stack]:
    """The short-axis cine slices just past either end of the stack, and their own stacks."""
    first_mm, last_mm = chosen.depths_mm[[0, -1]]
    return {
        loop: stack
        for stack in stacks
        if stack.same_view(chosen)
        for loop in stack.loops
        if not first_mm <= chosen.depth_mm(loop) <= last_mm
        and 0.5 <= round(chosen.distance_mm(loop) / chosen.spacing_mm, 1) <= NEAR_SLICES
    }
