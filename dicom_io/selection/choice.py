"""Chooses among sweeps: the stacks to measure, the best first, and the long-axis views to show."""

from functools import reduce
from itertools import pairwise

from dicom_io.selection.grouping import grouped
from dicom_io.selection.loops import GAP_STEPS, Loop
from dicom_io.selection.stacks import MIRROR, SPARSE_MM, USUAL_OBLIQUITY, Stack, degrees_between
from pipeline.types import MIN_SLICES

MAX_OBLIQUITY = 62.0
"""Long-axis views lie near 90 degrees from the typical axis, and from the stack."""
LV_LENGTH_MM = (60.0, 100.0)
"""A stack shorter than the first hardly holds an adult's LV; one as long as the second does."""
MAX_VIEWS = 8
"""The two-, three- and four-chamber views, both outflow tracts, and a few more."""


def at_rest(sweeps: list[Stack]) -> list[Stack]:
    """Those near a short axis. Timing decides first, and names only among what is left."""
    near = [sweep for sweep in sweeps if sweep.obliquity <= MAX_OBLIQUITY]
    calm = [s for n, s in enumerate(near) if not s.outpaces(near[:n])]
    names = {sweep: sweep.protocol.called_special for sweep in calm}
    return [s for s in calm if names[s] == min(names[o] for o in filter(s.same_view, calm))]


def _extended(stack: Stack, lenders: list[Stack]) -> Stack:
    """With the lenders' slices that fill a hole in it, or go on from one of its ends."""
    merged = reduce(Stack.merged, lenders, stack)
    runs = (merged.ordered[start:end] for start, end in pairwise([0, *merged.holes, None]))
    adjoining = {loop for run in runs if any(map(stack.slice_at, run)) for loop in run}
    return Stack([loop for loop in merged.loops if loop in adjoining])


def candidates(sweeps: list[Stack]) -> list[Stack]:
    """The best first, even if it has a fault; then the others that have none. None is at stress."""

    def doubt(stack: Stack) -> tuple[float, ...]:
        usual = stack.span_mm >= LV_LENGTH_MM[0] and stack.obliquity <= USUAL_OBLIQUITY
        return len(stack.loops) < MIN_SLICES, not usual, stack.mirror is MIRROR, stack.obliquity

    def rank(stack: Stack) -> tuple[object, ...]:
        short = stack.span_mm + GAP_STEPS * stack.spacing_mm < enough_mm
        flaws = short, bool(stack.fault), stack.spacing_mm > SPARSE_MM, stack.outpaces(resting)
        borrowed = len(set(stack.loops) - set(stacks[stack].loops))
        return not stack.same_view(view), *flaws, stack.protocol.copy_rank, borrowed

    resting = at_rest(sweeps)
    takes = grouped(resting, lambda sweep: next(filter(sweep.like_for_like, resting)))
    # Of one protocol the latest take comes first, and the earlier ones fill it up.
    own = [reduce(Stack.merged, kin[::-1], sweep) for kin in takes for sweep in kin[::-1]]
    whole = ([loop for loop in stack.loops if loop not in stack.faults] for stack in own)
    lenders = sorted(map(Stack, filter(None, whole)), key=lambda stack: stack.protocol.copy_rank)
    stacks = {stack: s for s in own if len((stack := _extended(s, lenders)).loops) >= 3}
    if not stacks:
        return []
    view = min(stacks, key=doubt)
    rivals = [*own, *(stack for stack in stacks if not stack.fault)]
    enough_mm = min(LV_LENGTH_MM[1], max(s.span_mm for s in rivals if s.same_view(view)))
    best, *others = sorted(stacks, key=rank)
    ranked = {frozenset(best.loops): best}
    for stack in others:
        plausible = stack.same_view(view) or stack.obliquity <= USUAL_OBLIQUITY
        named = stack.protocol.called_special > best.protocol.called_special
        if plausible and not (stack.fault or named or stack.faster_than(best)):
            ranked.setdefault(frozenset(stack.loops), stack)
    return list(ranked.values())


def long_axis_views(loops: list[Loop], stack: Stack) -> list[Loop]:
    """The latest whole take of each. Those planned singly outrank the slices of another stack."""
    views = {
        loop: Stack([loop])
        for loop in loops
        if degrees_between(loop.first.plane.normal, stack.normal) > MAX_OBLIQUITY
        and loop.protocol.called_special <= stack.protocol.called_special
        and not loop.fault(loop, MAX_VIEWS)
    }
    parallel = {loop: [o for o in views if view.aligned(views[o])] for loop, view in views.items()}
    latest = [s for s in views if s is next(filter(views[s].slice_at, reversed(parallel[s])))]
    return sorted(sorted(latest, key=lambda s: len(parallel[s]))[:MAX_VIEWS], key=loops.index)
