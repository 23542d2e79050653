"""The machine against its reviewers: a Bland-Altman plot, and a value's drift over the months."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pipeline.measurements import Measurement
from worker.report.charts.curves import ticks
from worker.report.charts.shapes import Area, Caption, Chart, Line, Point
from worker.report.colours import AMBER, BLUE, CYAN, GREEN, MUTED, RED, RULE, TEXT, VIOLET, Colour

WIDTH, HEIGHT, FONT = 640, 340, 13
LEFT, TOP, RIGHT, BOTTOM = 48, 26, WIDTH - 30, HEIGHT - 44
COLOURS = BLUE, AMBER, GREEN, VIOLET, CYAN, RED
MONTH_LABELS, MARK_WIDTH = 7, 124
_DOT = [(3.5 * math.cos(n * math.pi / 4), 3.5 * math.sin(n * math.pi / 4)) for n in range(8)]


@dataclass(frozen=True)
class _Axes:
    x_range: tuple[float, float]
    levels: Sequence[float]
    right: float = RIGHT

    def at(self, x: float, y: float) -> Point:
        (first, last), low, high = self.x_range, self.levels[0], self.levels[-1]
        return (
            LEFT + (self.right - LEFT) * (x - first) / (last - first),
            BOTTOM - (BOTTOM - TOP) * (y - low) / (high - low),
        )

    def across(self, y: float, colour: Colour, width: float = 1) -> Line:
        return Line([self.at(x, y) for x in self.x_range], colour, width)

    def grid(self) -> list[Line]:
        return [self.across(level, RULE if level else MUTED) for level in self.levels]

    def captions(self, marks: Mapping[float, str], x_name: str, y_name: str) -> list[Caption]:
        heights = {self.at(0, level)[1]: f"{level:g}" for level in self.levels}
        places = {self.at(x, 0)[0]: text for x, text in marks.items()}
        return [
            *(Caption(LEFT - 6, y, text, anchor="end", size=FONT) for y, text in heights.items()),
            *(Caption(x, BOTTOM + 14, t, anchor="middle", size=FONT) for x, t in places.items()),
            Caption((LEFT + self.right) / 2, BOTTOM + 34, x_name, anchor="middle", size=FONT),
            Caption(2, 8, y_name, size=FONT),
        ]


def _dot(centre: Point, colour: Colour, tooltip: str) -> Area:
    return Area([(centre[0] + x, centre[1] + y) for x, y in _DOT], colour, tooltip)


def difference_unit(measurement: Measurement) -> str:
    return "points" if measurement.unit == "%" else measurement.shown_unit


def bland_altman(
    measurement: Measurement, pairs: Mapping[int, tuple[float, float]], marks: Mapping[str, float]
) -> Chart:
    """`pairs` has each signed result's machine and signed value, and `marks` the lines to draw."""
    points = {number: ((a + b) / 2, a - b) for number, (a, b) in pairs.items()}
    means, differences = zip(*points.values(), strict=True)
    heights, columns = [0, *differences, *marks.values()], ticks(min(means), max(means))
    axes = _Axes((columns[0], columns[-1]), ticks(min(heights), max(heights)), WIDTH - MARK_WIDTH)
    texts = axes.captions(
        {x: f"{x:g}" for x in columns},
        f"Mean of machine and signed ({measurement.shown_unit})",
        f"Machine − signed ({difference_unit(measurement)})",  # noqa: RUF001
    )
    above = -math.inf
    for name, y in sorted(marks.items(), key=lambda mark: -mark[1]):
        above = max(axes.at(0, y)[1], above + FONT + 2)  # the lines may lie closer than their names
        texts.append(Caption(axes.right + 6, above, f"{name} {y:+.1f}", TEXT, size=FONT))
    return Chart(
        title=f"{measurement.name}: machine against signed value",
        width=WIDTH,
        height=HEIGHT,
        areas=[
            _dot(axes.at(*points[n]), BLUE, f"Result {n}: machine {machine}, signed {signed}")
            for n, (machine, signed) in pairs.items()
        ],
        lines=[*axes.grid(), *(axes.across(y, AMBER, 1.5) for y in marks.values())],
        texts=texts,
    )


def _month_number(month: str) -> int:
    return 12 * int(month[:4]) + int(month[5:]) - 1


def by_month(
    title: str, unit: str, series: Mapping[str, Mapping[str, float]], *, around_zero: bool = False
) -> Chart | None:
    """A line for each of `series` in the order of `COLOURS`, broken where a month has no value."""
    values = [value for months in series.values() for value in months.values()]
    if not values:
        return None
    values += [0] if around_zero else []
    numbers = [_month_number(month) for months in series.values() for month in months]
    first, last = min(numbers), max(numbers)
    axes = _Axes((first - 0.5, last + 0.5), ticks(min(values), max(values)))
    areas, lines = [], axes.grid()
    for colour, (name, months) in zip(COLOURS, series.items(), strict=False):
        points = {_month_number(m): axes.at(_month_number(m), y) for m, y in months.items()}
        lines += [Line([points[n - 1], points[n]], colour, 2) for n in points if n - 1 in points]
        for point, (month, value) in zip(points.values(), months.items(), strict=True):
            areas.append(_dot(point, colour, f"{name}, {month}: {value} {unit}"))
    marked = range(last, first - 1, -math.ceil((last - first + 1) / MONTH_LABELS))
    texts = axes.captions({n: f"{n // 12}-{n % 12 + 1:02}" for n in marked}, "", unit)
    return Chart(title=title, width=WIDTH, height=HEIGHT, areas=areas, lines=lines, texts=texts)
