"""Finds the long-axis cines that belong with a short-axis stack."""

import numpy as np

from dicom_io.selection.loops import Loop
from dicom_io.selection.stacks import PARALLEL_DEGREES, SAME_SLICE_MM, Stack, degrees_between
from pipeline.types import Refusal, check_size

MIN_CROSSING_DEGREES = 60.0
"""Long-axis views are planned at right angles to the stack, give or take the operator's eye."""
MAX_VIEWS = 8
"""The two-, three- and four-chamber views, both outflow tracts, and a few more."""


def _can_be_shown(loop: Loop) -> bool:
    row_mm, column_mm = loop.plane.spacing_mm
    try:
        check_size((len(loop.phases), MAX_VIEWS, *loop.plane.shape), (row_mm, column_mm))
    except Refusal:
        return False
    return loop.fault() is None


def _same_view(one: Loop, other: Loop) -> bool:
    apart_mm = np.subtract(one.first.position_mm, other.first.position_mm) @ one.plane.normal
    parallel = degrees_between(one.plane.normal, other.plane.normal) <= PARALLEL_DEGREES
    return parallel and bool(abs(apart_mm) <= SAME_SLICE_MM)


def long_axis_loops(loops: list[Loop], stack: Stack) -> list[Loop]:
    """The latest take of each view that crosses the stack, in the order of `loops`.

    Views that were planned singly are kept before the slices of a transverse or other stack.
    """
    crossing = [
        loop
        for loop in loops
        if degrees_between(loop.plane.normal, stack.normal) >= MIN_CROSSING_DEGREES
        and loop.protocol.called_special <= stack.protocol.called_special
        and _can_be_shown(loop)
    ]
    views = [
        loop
        for index, loop in enumerate(crossing)
        if not any(_same_view(loop, later) for later in crossing[index + 1 :])
    ]
    normals = np.reshape([loop.plane.normal for loop in views], (-1, 3))
    parallels = (abs(normals @ normals.T) >= np.cos(np.radians(PARALLEL_DEGREES))).sum(1)
    return [views[index] for index in sorted(parallels.argsort(kind="stable")[:MAX_VIEWS])]
