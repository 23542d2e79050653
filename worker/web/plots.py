"""Coordinates for the SVG plots in the templates."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pipeline.measurements import PATTERNS, SEGMENTAL, STRUCTURE_COLOURS
from pipeline.types import LV, RV
from worker.report.canvas import PANEL, heat
from worker.report.charts import aha_sector, ticks
from worker.report.result import Json
from worker.report.summary import BULLSEYES, SIXTHS

Plot = dict[str, Any]
STATISTICS = {
    "agreement_percent": "Agreement with reviewers (%)",
    "mean_ef_correction": "Mean correction of LV EF (points)",
    "refused_percent": "Refused (%)",
    "median_turnaround_s": "Median turnaround (s)",
}


def _hex(colour: Sequence[int]) -> str:
    return f"#{bytes(colour).hex()}"


def _curve_plot(
    title: str, series: list[tuple[str, list[float], Sequence[int]]], cine: Json
) -> Plot:
    """In a box from (40, 8) to (310, 168)."""
    everything = [value for _, values, _ in series for value in values]
    levels = ticks(min(everything), max(everything))

    def x(phase: int) -> float:
        return round(40 + 270 * phase / (int(cine["phases"]) - 1), 1)

    def y(value: float) -> float:
        return round(168 - 160 * (value - levels[0]) / (levels[-1] - levels[0]), 1)

    return {
        "title": title,
        "levels": [(f"{level:g}", y(level)) for level in levels],
        "marks": [("ED", x(cine["ed_phase"])), ("ES", x(cine["es_phase"]))],
        "lines": [
            (name, _hex(colour), " ".join(f"{x(phase)},{y(v)}" for phase, v in enumerate(values)))
            for name, values, colour in series
        ],
    }


def curves(result: Json) -> list[Plot]:
    stored = result["curves"]

    def named(
        *wanted: tuple[str, str, Sequence[int]],
    ) -> list[tuple[str, list[float], Sequence[int]]]:
        return [(name, stored[key], colour) for name, key, colour in wanted if key in stored]

    def sixths(key: str) -> list[tuple[str, list[float], Sequence[int]]]:
        return [(str(n + 1), values, SIXTHS[n]) for n, values in enumerate(stored.get(key, []))]

    panels = {
        "Volume (mL)": named(
            ("LV", "lv_volume_ml", STRUCTURE_COLOURS[LV]),
            ("RV", "rv_volume_ml", STRUCTURE_COLOURS[RV]),
        ),
        "Global strain (%)": named(
            ("radial", "radial_strain_percent", SIXTHS[1]),
            ("circumferential", "circumferential_strain_percent", SIXTHS[4]),
        ),
        "Mid radius by sixth (mm)": sixths("segment_radius_mm"),
        "Mid thickness by sixth (mm)": sixths("segment_thickness_mm"),
    }
    return [
        _curve_plot(title, series, result["cine"]) for title, series in panels.items() if series
    ]


def _sector(segment: int) -> tuple[str, float, float]:
    """An SVG path in a disc of radius 100, and where its number goes."""
    outer, inner, start, end = aha_sector(segment)

    def point(share: float, degrees: float) -> tuple[float, float]:
        angle = math.radians(degrees)
        return round(100 * share * math.cos(angle), 1), round(100 * share * math.sin(angle), 1)

    def arc(share: float, degrees: float, sweep: int) -> str:
        return f"A{100 * share:g},{100 * share:g} 0 0 {sweep} {{}},{{}}".format(
            *point(share, degrees)
        )

    path = "M{},{} ".format(*point(outer, start)) + arc(outer, end, 1)
    path += " L{},{} ".format(*point(inner, end)) + arc(inner, start, 0) + " Z"
    return path, *point((outer + inner) / 2, (start + end) / 2)


def bullseyes(result: Json) -> list[Plot]:
    plots = []
    for key, (dark, bright) in BULLSEYES.items():
        sectors = []
        for segment, value in enumerate(result["segments"][key]):
            share = None if value is None else (value - dark) / (bright - dark)
            fill = _hex(PANEL if share is None else heat(share).tolist())
            light = share is not None and share > 0.62
            sectors.append((*_sector(segment), fill, light, SEGMENTAL[key].text(value)))
        plots.append({"measurement": SEGMENTAL[key], "sectors": sectors})
    return plots


def among_groups(
    feature: str, value: float, groups: Mapping[str, Mapping[str, list[float]]]
) -> Plot:
    """Each training group's range and quartiles, and this patient, between x = 44 and 296."""
    spans = {label: groups[label][feature] for label in PATTERNS if label in groups}
    everything = [value, *(edge for span in spans.values() for edge in span)]
    low, width = min(everything), (max(everything) - min(everything)) or 1

    def x(point: float) -> float:
        return round(44 + 252 * (point - low) / width, 1)

    return {
        "patient": x(value),
        "groups": [(label, [*map(x, span)]) for label, span in spans.items()],
    }


def bars(rows: list[dict[str, Any]], by: str) -> list[Plot]:
    """Lengths are up to 220."""
    plots = []
    for key, title in STATISTICS.items():
        known = [(row[by], row[key]) for row in rows if row[key] is not None]
        longest = max((value for _, value in known), default=0) or 1
        plots.append(
            {"title": title, "bars": [(n, v, round(220 * v / longest, 1)) for n, v in known]}
        )
    return plots
