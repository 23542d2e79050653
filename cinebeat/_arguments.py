"""Checks what a caller passes, and makes the pipeline's values of it."""

import math
from dataclasses import replace
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.types import Cine, Exam

SHORTEST_SPAN_MS = 20
RATE_RANGE_BPM = (20, 250)


def positive(name: str, value: float | None) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value!r}.")
    return float(value)


def _numbers(name: str, values: ArrayLike, count: int, meaning: str) -> NDArray[np.float64]:
    numbers = np.asarray(values)
    if numbers.dtype.kind not in "iuf" or numbers.shape != (count,):
        raise ValueError(f"{name} must be {count} numbers, {meaning}, not {values!r}.")
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} must be finite, not {values!r}.")
    return numbers.astype(np.float64)


def _own_pixels(source: ArrayLike) -> NDArray[np.float32]:
    given = np.asarray(source)
    if given.dtype.kind not in "iuf":
        raise TypeError(
            "The source must be one path, or an array of real numbers, not a "
            f"{type(source).__name__} of {given.dtype}."
        )
    if given.ndim != 4 or not given.size:
        raise ValueError(f"The array must be [phase, slice, row, column], not {given.shape}.")
    pixels = np.array(given, np.float32, order="C")
    if not np.isfinite(pixels).all():
        raise ValueError("The array holds NaN or infinity. Replace them, as np.nan_to_num does.")
    return pixels


def cine_of_array(
    source: ArrayLike, spacing_mm: ArrayLike | None, phase_times_ms: ArrayLike | None
) -> Cine:
    """It shares no memory with the caller's arrays."""
    pixels = _own_pixels(source)
    meaning = "between slices, rows and columns"
    if spacing_mm is None:
        raise TypeError(f"An array needs spacing_mm: the distances {meaning}.")
    slice_mm, row_mm, column_mm = _numbers("spacing_mm", spacing_mm, 3, meaning).tolist()
    if min(slice_mm, row_mm, column_mm) <= 0:
        raise ValueError(f"spacing_mm must be positive, not {spacing_mm!r}.")
    times = None
    if phase_times_ms is not None:
        times = _numbers("phase_times_ms", phase_times_ms, len(pixels), "one for each phase")
        if (np.diff(times) <= 0).any():
            raise ValueError(f"phase_times_ms must increase, not {phase_times_ms!r}.")
        if np.ptp(times) < SHORTEST_SPAN_MS:
            raise ValueError(f"phase_times_ms span {np.ptp(times):g}. Give them in milliseconds.")
    return Cine(
        pixels=pixels,
        spacing_mm=(row_mm, column_mm),
        slice_positions_mm=slice_mm * np.arange(pixels.shape[1], dtype=np.float64),
        phase_times_ms=times,
    )


def with_subject(
    exam: Exam, *, height_cm: float | None, weight_kg: float | None, heart_rate_bpm: float | None
) -> Exam:
    """What the caller gives takes the place of what the files say."""
    subject = replace(
        exam.subject,
        height_cm=height_cm or exam.subject.height_cm,
        weight_kg=weight_kg or exam.subject.weight_kg,
        heart_rate_bpm=heart_rate_bpm or exam.subject.heart_rate_bpm,
    )
    is_complete = subject.height_cm and subject.weight_kg
    if (height_cm or weight_kg) and is_complete and subject.body_surface_m2 is None:
        raise ValueError(
            f"{subject.height_cm:g} cm with {subject.weight_kg:g} kg is not plausible. "
            "Give height_cm in centimetres and weight_kg in kilograms."
        )
    if not heart_rate_bpm:
        return replace(exam, subject=subject)
    slowest, fastest = RATE_RANGE_BPM
    if not slowest <= heart_rate_bpm <= fastest:
        raise ValueError(
            f"heart_rate_bpm must be from {slowest} to {fastest}, not {heart_rate_bpm:g}."
        )
    cine = replace(exam.short_axis, cycle_ms=exam.short_axis.cycle_ms or 60_000 / heart_rate_bpm)
    return replace(exam, subject=subject, short_axis=cine)
