"""Decodes the chosen cines into an `Exam` that knows the frames it came from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dicom_io.reading.frames import Frame
from dicom_io.reading.grid import Grid, typical_frame, upright_grid
from dicom_io.reading.pixels import decode
from dicom_io.selection.loops import Loop
from dicom_io.selection.stacks import Stack
from dicom_io.selection.subject import read_subject
from pipeline.types import Cine, Exam, Flag, LongAxisCine, Refusal


@dataclass(frozen=True, kw_only=True, eq=False)
class DicomExam(Exam):
    frames: list[list[Frame]]
    """`[phase][slice]`, like the short-axis cine."""
    grid: Grid
    typical: Frame
    """Its own grid is the one that results are written on."""


def assemble(stack: Stack, long_axis: Sequence[Loop]) -> DicomExam:
    loops = stack.ordered
    typical = typical_frame([loop.first for loop in loops])
    grid = upright_grid(typical, stack.normal)
    pixels = np.empty((len(loops[0].phases), len(loops), *grid.shape), np.float32)
    slices = []
    for index, loop in enumerate(loops):
        images, frames = _decode_loop(loop, f"slice {index + 1} of {len(loops)}")
        own = Grid.of(loop.plane, loop.first.position_mm)
        pixels[:, index] = grid.take(images, own, smooth=True)
        slices.append(frames)
    subject, flags = read_subject(loops)
    timed = all(loop.timed for loop in loops)
    below_first_mm = grid.origin_mm @ stack.normal - stack.depths_mm[0]
    cine = Cine(
        pixels=pixels,
        spacing_mm=grid.spacing_mm,
        slice_positions_mm=(stack.depths_mm - stack.depths_mm[0]).round(3),
        phase_times_ms=np.median([loop.order for loop in loops], axis=0) if timed else None,
        orientation=np.vstack([stack.normal, grid.steps_mm / np.c_[list(grid.spacing_mm)]]),
        origin_mm=grid.origin_mm - below_first_mm * stack.normal,
    )
    return DicomExam(
        short_axis=cine,
        long_axis=tuple(filter(None, map(_long_axis_cine, long_axis))),
        subject=subject,
        flags=(*flags, *_flags(stack)),
        frames=[list(phase) for phase in zip(*slices, strict=True)],
        grid=grid,
        typical=typical,
    )


def _long_axis_cine(loop: Loop) -> LongAxisCine | None:
    """Nothing is measured on it, so one that cannot be decoded is no reason to refuse."""
    try:
        images, _ = _decode_loop(loop, "a long-axis cine")
    except Refusal:
        return None
    grid = Grid.of(loop.plane, loop.first.position_mm)
    return LongAxisCine(
        pixels=images,
        origin_mm=grid.origin_mm,
        steps_mm=grid.steps_mm,
        phase_times_ms=loop.order if loop.timed else None,
    )


def _flags(stack: Stack) -> list[Flag]:
    flags = []
    if stack.replaced:
        names = ", ".join(sorted({loop.series.name for loop in stack.replaced}))
        message = f"{len(stack.replaced)} slice(s) of {names} were acquired again"
        flags.append(Flag("acquired_again", f"{message}; the later images were used."))
    if stack.loops[0].protocol.called_special:
        message = "The series' name speaks of stress, tagging or flow."
        flags.append(Flag("maybe_not_at_rest", f"{message} Check that it is a resting cine."))
    images = [copies for loop in stack.loops for copies in loop.phases]
    claims = Counter((c[-1].instance.sop_uid, c[-1].number) for c in images)
    if any(len({f.instance.identity for f in copies}) > 1 for copies in images):
        message = "Images arrived again with other patient details; the latest were used."
        flags.append(Flag("identity_changed", f"{message} Check the patient's identity."))
    if max(claims.values()) > 1:
        message = "Different images share one instance UID, so viewers may misplace the results."
        flags.append(Flag("reused_uid", f"{message} Check the anonymiser."))
    return flags


def _decode_loop(loop: Loop, name: str) -> tuple[NDArray[np.float32], list[Frame]]:
    """Each phase from its latest readable copy. Readable copies must agree."""
    frames = [frame for copies in loop.phases for frame in copies]
    images, good = decode(frames)
    chosen, start = [], 0
    for phase, copies in enumerate(loop.phases):
        usable = [index for index in range(start, start + len(copies)) if good[index]]
        start += len(copies)
        where = f"Phase {phase} of {name} ({loop.series.name})"
        if not usable:
            raise Refusal(
                "unreadable_image",
                f"{where} is cut short or cannot be decoded. Send the series again, uncompressed.",
            )
        if any(not np.array_equal(images[index], images[usable[-1]]) for index in usable[:-1]):
            raise Refusal(
                "conflicting_images",
                f"{where} arrived twice with different pixels. Both are kept. "
                "Send the right images as a new study.",
            )
        chosen.append(usable[-1])
    return images if len(chosen) == len(frames) else images[chosen], [frames[i] for i in chosen]
