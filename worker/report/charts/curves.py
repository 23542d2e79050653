"""Values through the cardiac cycle."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.measurements import STRUCTURE_COLOURS
from pipeline.types import LV, RV, Analysed, Layout
from worker.report.charts.shapes import Caption, Chart, Line, Point, rectangle
from worker.report.colours import AMBER, BLUE, CYAN, GREEN, MUTED, PANEL, RED, RULE, VIOLET, Colour


class Trace(NamedTuple):
    key: str
    """Of `Result.curves`."""
    name: str
    colour: Colour
    row: int = 0
    """For a key that holds several curves."""


class Panel(NamedTuple):
    title: str
    traces: Sequence[Trace]
    note: str = ""


def _by_sixth(title: str, key: str) -> Panel:
    colours = RED, AMBER, GREEN, CYAN, BLUE, VIOLET
    traces = [Trace(key, str(row + 1), colour, row) for row, colour in enumerate(colours)]
    return Panel(title, traces, "Sixths count from the RV toward anterior.")


PANELS = {
    "volume": Panel(
        "Volume (mL)",
        [
            Trace("lv_volume_ml", "LV", STRUCTURE_COLOURS[LV]),
            Trace("rv_volume_ml", "RV", STRUCTURE_COLOURS[RV]),
        ],
    ),
    "strain": Panel(
        "Global strain (%)",
        [
            Trace("radial_strain_percent", "radial", AMBER),
            Trace("circumferential_strain_percent", "circumferential", BLUE),
        ],
    ),
    "radius": _by_sixth("Mid radius (mm)", "segment_radius_mm"),
    "thickness": _by_sixth("Mid thickness (mm)", "segment_thickness_mm"),
}
LETTER_WIDTH = 10


def ticks(low: float, high: float) -> list[float]:
    """Up to six round values that span the range."""
    span = max(high - low, 1)
    unit = 10 ** math.floor(math.log10(span / 4))
    step = next(unit * n for n in (1, 2, 5, 10) if span / (unit * n) <= 4)
    return [n * step for n in range(math.floor(low / step), math.floor(high / step) + 2)]


def curve_charts(result: Analysed, *, width: int, height: int) -> dict[str, Chart]:
    """Those of `PANELS` that the result has a curve for."""
    charts = {}
    for name, panel in PANELS.items():
        curves = {
            trace: np.atleast_2d(result.curves[trace.key])[trace.row].tolist()
            for trace in panel.traces
            if trace.key in result.curves
        }
        if curves:
            charts[name] = _chart(panel, curves, result.cine, width, height)
    return charts


def _chart(
    panel: Panel, curves: Mapping[Trace, list[float]], cine: Layout, width: int, height: int
) -> Chart:
    left, top, right, bottom = 48, 10, width - 16, height - 50
    levels = ticks(min(map(min, curves.values())), max(map(max, curves.values())))
    lowest, highest, last = levels[0], levels[-1], cine.phases - 1

    def at(phase: int, value: float) -> Point:
        share = (value - lowest) / (highest - lowest)
        return left + (right - left) * phase / last, bottom - (bottom - top) * share

    lines, texts = [], []
    for level in levels:
        lines.append(Line([at(0, level), at(last, level)], RULE))
        texts.append(Caption(left - 6, at(0, level)[1], f"{level:g}", anchor="end"))
    for name, phase in (("ED", cine.ed_phase), ("ES", cine.es_phase)):
        lines.append(Line([at(phase, lowest), at(phase, highest)], MUTED))
        texts.append(Caption(at(phase, 0)[0], bottom + 15, name, anchor="middle"))
    legend_x = left
    for trace, values in curves.items():
        lines.append(Line([at(*point) for point in enumerate(values)], trace.colour, 3))
        texts.append(Caption(legend_x, bottom + 38, trace.name, trace.colour, bold=True))
        legend_x += LETTER_WIDTH * (len(trace.name) + 2)
    return Chart(
        title=panel.title,
        width=width,
        height=height,
        areas=[rectangle(left, top, right, bottom, PANEL)],
        lines=lines,
        texts=texts,
        note=panel.note,
    )
