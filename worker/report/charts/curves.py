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


WALLS = ("anteroseptal", "anterior", "anterolateral", "inferolateral", "inferior", "inferoseptal")
"""The rows of the regional curves, which start at the middle of the septum."""
UNSIDED_WALLS = ("septal A", "side A", "lateral A", "lateral B", "side B", "septal B")


def _by_wall(title: str, key: str) -> Panel:
    colours = RED, AMBER, GREEN, CYAN, BLUE, VIOLET
    return Panel(title, [Trace(key, WALLS[row], colour, row) for row, colour in enumerate(colours)])


def _without_sides(panel: Panel) -> Panel:
    if panel.traces[0].name not in WALLS:
        return panel
    traces = [trace._replace(name=UNSIDED_WALLS[trace.row]) for trace in panel.traces]
    return Panel(panel.title, traces, "Which of A and B is anterior is not known.")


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
    "radius": _by_wall("Mid radius (mm)", "segment_radius_mm"),
    "thickness": _by_wall("Mid thickness (mm)", "segment_thickness_mm"),
}
LEGEND_COLUMNS, LEGEND_ROW = 3, 20


def ticks(low: float, high: float) -> list[float]:
    """Up to six round values that span the range."""
    span = max(high - low, 1)
    unit = 10 ** math.floor(math.log10(span / 4))
    step = next(unit * n for n in (1, 2, 5, 10) if span / (unit * n) <= 4)
    return [n * step for n in range(math.floor(low / step), math.floor(high / step) + 2)]


def curve_charts(result: Analysed, *, width: int, height: int) -> dict[str, Chart]:
    """Those of `PANELS` that the result has a curve for."""
    charts = {}
    sided = any(result.segments.get("thickness_mm") or ())
    for name, named in PANELS.items():
        panel = named if sided else _without_sides(named)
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
    rows = math.ceil(len(curves) / LEGEND_COLUMNS)
    left, top, right, bottom = 48, 10, width - 16, height - 30 - LEGEND_ROW * rows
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
    step = (right - left) / LEGEND_COLUMNS
    for number, (trace, values) in enumerate(curves.items()):
        lines.append(Line([at(*point) for point in enumerate(values)], trace.colour, 3))
        row, column = divmod(number, LEGEND_COLUMNS)
        x, y = left + column * step, bottom + 38 + row * LEGEND_ROW
        texts.append(Caption(x, y, trace.name, trace.colour, size=min(17, int(step / 7.5))))
    return Chart(
        title=panel.title,
        width=width,
        height=height,
        areas=[rectangle(left, top, right, bottom, PANEL)],
        lines=lines,
        texts=texts,
        note=panel.note,
    )
