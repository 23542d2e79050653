"""Changes a whole cine in ways that leave the heart the same, and sees whether the numbers stay."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage

from pipeline.evaluation.metrics import Scores
from pipeline.evaluation.patient import all_segments, attempt, values_of
from pipeline.networks.models import Models
from pipeline.types import Analysis, Cine, Exam

TOLERANCES = {"lv_edv_ml": 0.04, "lv_ef_percent": 2, "rv_edv_ml": 0.08, "rv_ef_percent": 4}
"""As a share of a volume, or in points of EF."""
PROSPECTIVE_SHARE = 0.85
NOISE, SHADING, BLUR_MM, BREATH_HOLD_MM = 0.08, 0.3, 1.0, 2.0
"""Of the images' spread; the gain from the middle to an edge; and two standard deviations."""


def _phases(cine: Cine, kept: slice) -> Cine:
    times_ms = cine.phase_times_ms
    return replace(
        cine, pixels=cine.pixels[kept], phase_times_ms=None if times_ms is None else times_ms[kept]
    )


def _noisy(cine: Cine, rng: Generator) -> NDArray[np.float32]:
    noise = rng.standard_normal(cine.pixels.shape, np.float32)
    return np.asarray(np.abs(cine.pixels + NOISE * cine.pixels.std() * noise))


def _shaded(cine: Cine, rng: Generator) -> NDArray[np.float32]:
    angle = rng.uniform(0, 2 * np.pi)
    rows, columns = (np.linspace(-1, 1, side) for side in cine.pixels.shape[2:])
    ramp = rows[:, None] * np.sin(angle) + columns * np.cos(angle)
    return np.asarray(cine.pixels * np.exp(SHADING * ramp), np.float32)


def _shifted(cine: Cine, rng: Generator) -> NDArray[np.float32]:
    moves = (rng.normal(0, BREATH_HOLD_MM, (cine.pixels.shape[1], 2)) / cine.spacing_mm).round()
    slices = [np.roll(cine.pixels[:, n], move, (1, 2)) for n, move in enumerate(moves.astype(int))]
    return np.stack(slices, axis=1)


def copies(cine: Cine, *, closed: bool) -> Iterator[tuple[str, Cine]]:
    """A cine that already stops short of the beat's end is not cut again."""
    rng = np.random.default_rng(0)
    if closed:
        yield "85% of the cycle", _phases(cine, slice(round(PROSPECTIVE_SHARE * len(cine.pixels))))
    yield "even phases", _phases(cine, slice(0, None, 2))
    yield "odd phases", _phases(cine, slice(1, None, 2))
    blurred = ndimage.gaussian_filter(cine.pixels, BLUR_MM / np.array(cine.spacing_mm), axes=(2, 3))
    yield "blur", replace(cine, pixels=blurred)
    for name, change in (("noise", _noisy), ("shading", _shaded), ("breath-hold shifts", _shifted)):
        for number in (1, 2):
            yield f"{name} {number}", replace(cine, pixels=change(cine, rng))


def _change(key: str, value: float | None, original: float | None) -> float | None:
    if value is None or original is None:
        return None
    return round(value - original if key.endswith("percent") else value / original - 1, 3)


def score_copies(exam: Exam, models: Models) -> Scores:
    """A copy that loses a value is not steady."""
    original = attempt(exam, models)
    values, changes, segments = values_of(original), {}, []
    closed = isinstance(original, Analysis) and original.result.cine.closed
    for name, cine in copies(exam.short_axis, closed=closed):
        found = attempt(replace(exam, short_axis=cine), models)
        moved = {key: _change(key, values_of(found)[key], values[key]) for key in TOLERANCES}
        steady = all(by is not None and abs(by) <= TOLERANCES[key] for key, by in moved.items())
        changes[name] = {**moved, "steady": steady}
        if isinstance(found, Analysis) and isinstance(original, Analysis):
            segments.append((all_segments(found), all_segments(original)))
    return {
        "values": {key: values[key] for key in TOLERANCES},
        "changes": changes,
        "segments": segments,
    }
