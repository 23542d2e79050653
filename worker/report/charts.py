"""Curves, bull's-eyes and the cascade."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.measurements import FEATURES, Measurement, feature_text
from pipeline.types import Diagnosis
from worker.report.canvas import (
    AMBER,
    BACKGROUND,
    BLUE,
    MUTED,
    PANEL,
    RULE,
    SUPERSAMPLING,
    TEXT,
    Box,
    Canvas,
    Colour,
    heat,
)

FULL_PUSH = 6.0
"""The log-odds that fill a bar."""


def ticks(low: float, high: float) -> list[float]:
    """Three to six round values that span the range."""
    span = max(high - low, 1)
    unit = 10 ** math.floor(math.log10(span / 4))
    step = next(unit * n for n in (1, 2, 5, 10) if span / (unit * n) <= 4)
    return [n * step for n in range(math.floor(low / step), math.floor(high / step) + 2)]


def curves(
    canvas: Canvas,
    box: Box,
    title: str,
    series: Sequence[tuple[NDArray[np.float64], Colour]],
    marks: dict[str, int],
) -> None:
    """`marks` names phases, such as ED."""
    canvas.text(box.left, box.top + 12, title, bold=True)
    plot = Box(box.left + 48, box.top + 38, box.width - 62, box.height - 68)
    levels = ticks(min(s.min() for s, _ in series), max(s.max() for s, _ in series))
    last = len(series[0][0]) - 1

    def place(phase: float, value: float) -> tuple[float, float]:
        share = (value - levels[0]) / (levels[-1] - levels[0])
        return 4 + (plot.width - 8) * phase / last, (plot.height - 1) * (1 - share)

    def line(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
        return [(x * SUPERSAMPLING, y * SUPERSAMPLING) for x, y in (place(*p) for p in points)]

    with canvas.smooth(plot, PANEL) as draw:
        for level in levels:
            draw.line(line([(0, level), (last, level)]), RULE, 2)
        for phase in marks.values():
            draw.line(line([(phase, levels[0]), (phase, levels[-1])]), MUTED, 2)
        for values, colour in series:
            draw.line(line(list(enumerate(values.tolist()))), colour, 6)
    for level in levels:
        y = plot.top + place(0, level)[1]
        canvas.text(plot.left - 6, y, f"{level:g}", MUTED, size=17, anchor="rm")
    for name, phase in marks.items():
        x = plot.left + place(phase, 0)[0]
        canvas.text(x, plot.top + plot.height + 15, name, MUTED, size=17, anchor="mm")


def aha_sector(segment: int) -> tuple[float, float, float, float]:
    """Outer and inner radius as shares, and the angles clockwise from the right, in degrees.

    The anterior wall is up and the septum is left, as in the AHA's diagram.
    """
    ring, position = divmod(segment, 6)
    width = 90 if ring == 2 else 60
    middle = -90 - position * width
    return 1 - 0.28 * ring, 0.72 - 0.28 * ring, middle - width / 2, middle + width / 2


def bullseye(
    canvas: Canvas,
    box: Box,
    measurement: Measurement,
    values: Sequence[float | None],
    scale: tuple[float, float],
) -> None:
    """`scale` is fixed, so that colours mean the same from one patient to the next."""
    unit = f" ({measurement.shown_unit})" if measurement.shown_unit else ""
    middle_x, radius = box.left + box.width // 2, (box.height - 36) // 2
    canvas.text(middle_x, box.top + 12, measurement.name + unit, size=19, bold=True, anchor="mm")
    disc = Box(middle_x - radius, box.top + 32, 2 * radius, 2 * radius)
    shares = [None if v is None else (v - scale[0]) / (scale[1] - scale[0]) for v in values]

    def bounds(share: float) -> tuple[float, ...]:
        low, high = SUPERSAMPLING * radius * (1 - share), SUPERSAMPLING * radius * (1 + share) - 1
        return low, low, high, high

    with canvas.smooth(disc) as draw:
        for segment, share in enumerate(shares):
            outer, _, start, end = aha_sector(segment)
            fill = PANEL if share is None else tuple(heat(share).tolist())
            draw.pieslice(bounds(outer), start, end, fill, BACKGROUND, 3)
        draw.ellipse(bounds(aha_sector(15)[1]), BACKGROUND)
    for segment, (value, share) in enumerate(zip(values, shares, strict=True)):
        outer, inner, start, end = aha_sector(segment)
        reach, angle = radius * (outer + inner) / 2, math.radians((start + end) / 2)
        x, y = middle_x + reach * math.cos(angle), disc.top + radius + reach * math.sin(angle)
        colour = BACKGROUND if share is not None and share > 0.62 else TEXT
        canvas.text(x, y, measurement.text(value), colour, size=16, anchor="mm")


def cascade(canvas: Canvas, box: Box, diagnosis: Diagnosis) -> None:
    """Each bar is a feature's push on the log-odds, from where the average patient stands."""
    axis, reach = box.left + box.width - 110, 100
    canvas.text(box.left, box.top + 12, "The cascade's reasons", bold=True)
    canvas.text(axis - 8, box.top + 12, "against", BLUE, size=17, anchor="rm")
    canvas.text(axis + 8, box.top + 12, "for", AMBER, size=17)
    y = box.top + 22
    for position, step in enumerate(diagnosis.steps, 1):
        y += 24
        verdict = "matched" if step.matched else "not matched"
        heading = f"{position}. {step.label}: {step.probability:.0%}, {verdict}"
        canvas.text(box.left, y, heading, AMBER if step.matched else TEXT, size=18, bold=True)
        for term in step.terms:
            y += 19
            canvas.text(box.left + 24, y, FEATURES[term.feature], MUTED, size=17)
            value = feature_text(term.feature, term.value, indexed=diagnosis.indexed)
            canvas.text(axis - reach - 14, y, value, size=17, anchor="rm")
            end = axis + reach * max(-1, min(1, term.push / FULL_PUSH))
            bar = min(axis, end), y - 7, max(axis, end), y + 7
            canvas.draw.rectangle(bar, AMBER if term.push > 0 else BLUE)
    canvas.draw.line([(axis, box.top + 30), (axis, y + 12)], RULE)
