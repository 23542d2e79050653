"""Decodes the chosen cines into an `Exam` that knows the frames it came from."""

from dataclasses import dataclass
from itertools import compress
from statistics import median_high

import numpy as np

from dicom_io.reading.frames import Frame
from dicom_io.reading.grid import Floats, Grid, typical_frame, upright_grid
from dicom_io.reading.pixels import decode
from dicom_io.selection.cycle import Images, distances, one_beat, resampled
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
    pixels, frames, slices = _stacked(stack.ordered, grid)
    loops = [one_beat(loop, slices) for loop in stack.ordered]
    if [loop.phases for loop in loops] != [loop.phases for loop in stack.ordered]:
        del pixels  # decoded again, so that the stack is never held twice
        pixels, frames, _ = _stacked(loops, grid)
    count = len(pixels)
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
        frames=[list(phase) for phase in zip(*frames, strict=True)],
        grid=grid,
        typical=typical,
        left_out=tuple(loop.first for loop in left_out(stack, sweeps)),
    )


def _stacked(loops: list[Loop], grid: Grid) -> tuple[Images, list[list[Frame]], list[Floats]]:
    """The cine's pixels; and of each slice, the frames behind them and its `distances`."""
    count, frames, slices = median_high(len(loop.phases) for loop in loops), [], []
    pixels = np.empty((count, len(loops), *grid.shape), np.float32)
    for index, loop in enumerate(loops):
        images, sources = _decoded(loop, f"slice {index + 1} of {len(loops)}")
        slices.append(distances(images := grid.take(images, loop.grid, smooth=True)))
        pixels[:, index], nearest = resampled(images, count)
        frames.append([sources[phase] for phase in nearest])
    return pixels, frames, slices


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
