"""Decodes the chosen cines into an `Exam` that knows the frames it came from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import median_high

import numpy as np
from numpy.typing import NDArray

from dicom_io.reading.frames import Frame
from dicom_io.reading.grid import Grid, typical_frame, upright_grid
from dicom_io.reading.pixels import decode
from dicom_io.selection.cycle import ALIKE, Images, phases_in_beat, resampled, unlikeness
from dicom_io.selection.loops import MIN_PHASES, SAME_BEAT, Loop
from dicom_io.selection.notes import stack_flags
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


def _one_beat(loops: list[Loop], slices: list[Images]) -> list[Loop]:
    """Where only the trigger times give the beat, the images must agree that it is one beat."""
    if all(loop.beat_ms and loop.beat_ms == loop.gating.stated_ms for loop in loops):
        return loops
    by_lag = unlikeness(slices)
    if (count := phases_in_beat(by_lag)) and count >= MIN_PHASES:
        return [loop.first_phases(count) for loop in loops]
    beats = [(s.beat_ms, s.gating.stated_ms) for s in loops if s.beat_ms and s.gating.stated_ms]
    short = [pair for pair in beats if SAME_BEAT * pair[0] < pair[1]]
    if 2 * len(short) > len(loops) and by_lag[-1] > ALIKE:
        raise Refusal(
            "partial_cycle",
            f"The phases cover {short[0][0]:.0f} ms of a {short[0][1]:.0f} ms beat, and the last "
            "does not lead back to the first. Send a cine of the whole cycle.",
        )
    return loops


def assemble(stack: Stack, long_axis: Sequence[Loop], beside: Collection[Loop]) -> DicomExam:
    """`beside` are the slices next to the stack that were left out of it."""
    typical = typical_frame([loop.first for loop in stack.ordered])
    grid = upright_grid(typical, stack.normal, stack.mirror)
    slices, sources = [], []
    for number, loop in enumerate(stack.ordered, 1):
        images, frames = _decode_loop(loop, f"slice {number} of {len(stack.loops)}")
        slices.append(grid.take(images, Grid.of(loop.plane, loop.first.position_mm), smooth=True))
        sources.append(frames)
    loops = _one_beat(stack.ordered, slices)
    count = median_high(len(loop.phases) for loop in loops)
    pixels = np.empty((count, len(loops), *grid.shape), np.float32)
    for index, loop in enumerate(loops):
        pixels[:, index], nearest = resampled(slices.pop(0)[: len(loop.phases)], count)
        sources[index] = [sources[index][phase] for phase in nearest]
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
        flags=stack_flags(stack, loops, beside),
        frames=[list(phase) for phase in zip(*sources, strict=True)],
        grid=grid,
        typical=typical,
        left_out=tuple(loop.first for loop in beside),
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


def _decode_loop(loop: Loop, name: str) -> tuple[NDArray[np.float32], list[Frame]]:
    """Each phase from its latest readable copy. Readable copies must agree."""
    frames = [frame for copies in loop.phases for frame in copies]
    images, good = decode(frames)
    chosen, start = [], 0
    for phase, copies in enumerate(loop.phases):
        usable = [index for index in range(start, start + len(copies)) if good[index]]
        start += len(copies)
        where = f"Phase {phase} of {name} ({loop.first.instance.series.name})"
        if not usable:
            raise Refusal(
                "unreadable_image",
                f"{where} is cut short or cannot be decoded. Send the series again, uncompressed.",
            )
        differing = [i for i in usable[:-1] if not np.array_equal(images[i], images[usable[-1]])]
        if any(frames[i].claim != frames[usable[-1]].claim for i in differing):
            raise Refusal(
                "ambiguous_phases",
                f"{where} has several images, such as echoes or dynamics, that the headers do "
                "not tell apart. Send one of them alone.",
            )
        if differing:
            raise Refusal(
                "conflicting_images",
                f"{where} arrived twice with different pixels. Both are kept. "
                "Send the right images as a new study.",
            )
        chosen.append(usable[-1])
    return images if len(chosen) == len(frames) else images[chosen], [frames[i] for i in chosen]
