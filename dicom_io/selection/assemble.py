"""Decodes the chosen cines into an `Exam` that knows the frames it came from."""

from dataclasses import dataclass
from itertools import compress
from statistics import median_high

import numpy as np

from dicom_io.reading.frames import Frame
from dicom_io.reading.grid import Grid, typical_frame, upright_grid
from dicom_io.reading.pixels import decode
from dicom_io.selection.cycle import Images, one_beat, resampled, unlikeness
from dicom_io.selection.grouping import grouped
from dicom_io.selection.loops import Loop
from dicom_io.selection.notes import left_out, stack_flags
from dicom_io.selection.stacks import Stack
from dicom_io.selection.subject import read_subject
from pipeline.types import Cine, Exam, LongAxisCine, Refusal


@dataclass(frozen=True, kw_only=True, eq=False)
class DicomExam(Exam):
    frames: list[list[Frame]]
    """`[phase][slice]`, like the short-axis cine."""
    grid: Grid
    typical: Frame
    """Its own grid is the one that results are written on."""
    left_out: tuple[Frame, ...] = ()
    """One of each cine slice that lies next to the stack, and could not be part of it."""


def assemble(stack: Stack, long_axis: list[Loop], sweeps: list[Stack]) -> DicomExam:
    typical = typical_frame([loop.first for loop in stack.ordered])
    grid = upright_grid(typical, stack.normal, stack.mirror)
    slices, sources = {}, {}
    for number, loop in enumerate(stack.ordered, 1):
        images, sources[loop] = _decoded(loop, f"slice {number} of {len(stack.loops)}")
        slices[loop] = grid.take(images, loop.grid, smooth=True)
    beats = {loop: loop for loop in stack.ordered}
    unsure = [s for s in beats if not (s.beat_ms and s.beat_ms == s.gating.measured_ms)]
    for alike in grouped(unsure, lambda loop: len(loop.phases)):
        by_lag = unlikeness([slices[loop] for loop in alike])
        beats |= {loop: one_beat(loop, by_lag) for loop in alike}
    loops = list(beats.values())
    count = median_high(len(loop.phases) for loop in loops)
    pixels = np.empty((count, len(loops), *grid.shape), np.float32)
    for index, (loop, beat) in enumerate(beats.items()):
        pixels[:, index], nearest = resampled(slices.pop(loop)[: len(beat.phases)], count)
        sources[loop] = [sources[loop][phase] for phase in nearest]
    times_ms = [loop.order for loop in loops if len(loop.phases) == count]
    beats_ms = [loop.beat_ms for loop in loops if loop.beat_ms and len(loop.phases) == count]
    below_first_mm = grid.origin_mm @ stack.normal - stack.depths_mm[0]
    cine = Cine(
        pixels=pixels,
        spacing_mm=grid.spacing_mm,
        slice_positions_mm=(stack.depths_mm - stack.depths_mm[0]).round(3),
        phase_times_ms=np.median(times_ms, axis=0) if all(s.timed for s in loops) else None,
        cycle_ms=float(np.median(beats_ms)) if beats_ms else None,
        orientation=np.vstack([stack.normal, grid.steps_mm / np.c_[list(grid.spacing_mm)]]),
        origin_mm=grid.origin_mm - below_first_mm * stack.normal,
    )
    return DicomExam(
        short_axis=cine,
        long_axis=tuple(filter(None, map(_long_axis_cine, long_axis))),
        subject=read_subject(loops),
        flags=tuple(stack_flags(stack, loops, sweeps)),
        frames=[list(phase) for phase in zip(*sources.values(), strict=True)],
        grid=grid,
        typical=typical,
        left_out=tuple(loop.first for loop in left_out(stack, sweeps)),
    )


def _long_axis_cine(loop: Loop) -> LongAxisCine | None:
    """Nothing is measured on it, so one that cannot be decoded is no reason to refuse."""
    try:
        images, _ = _decoded(loop, "a long-axis cine")
    except Refusal:
        return None
    grid, times_ms = loop.grid, loop.order if loop.timed else None
    return LongAxisCine(
        pixels=images, origin_mm=grid.origin_mm, steps_mm=grid.steps_mm, phase_times_ms=times_ms
    )


def _decoded(loop: Loop, name: str) -> tuple[Images, list[Frame]]:
    """Each phase from its latest readable copy. Readable copies must agree."""
    frames = [frame for copies in loop.phases for frame in copies]
    images, good = decode(frames)
    readable, chosen = dict(compress(zip(frames, images, strict=True), good)), []
    for phase, copies in enumerate(loop.phases):
        where = f"Phase {phase + 1} of {name} ({loop.first.instance.series.name})"
        if not (usable := [frame for frame in copies if frame in readable]):
            cause = f"{where} is cut short or cannot be decoded."
            raise Refusal("unreadable_image", f"{cause} Send the series again, uncompressed.")
        chosen.append(latest := usable.pop())
        differing = {f.claim for f in usable if not np.array_equal(readable[f], readable[latest])}
        if differing - {latest.claim}:
            cause = f"{where} has several images, such as echoes or dynamics, that the headers"
            raise Refusal("ambiguous_phases", f"{cause} do not tell apart. Send one of them alone.")
        if differing:
            cause = f"{where} arrived twice with different pixels. Both are kept."
            raise Refusal("conflicting_images", f"{cause} Send the right images as a new study.")
    return np.stack([readable[frame] for frame in chosen]), chosen
