"""All that a chart is made of. Lengths are in pixels of the summary, from the chart's top left."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from worker.report.colours import MUTED, Colour

Point = tuple[float, float]
Anchor = Literal["start", "middle", "end"]


@dataclass(frozen=True)
class Area:
    points: Sequence[Point]
    colour: Colour
    tooltip: str = ""


@dataclass(frozen=True)
class Line:
    points: Sequence[Point]
    colour: Colour
    width: float = 1


@dataclass(frozen=True)
class Caption:
    """Centred on `y`, with its `anchor` at `x`."""

    x: float
    y: float
    text: str
    colour: Colour = MUTED
    anchor: Anchor = "start"
    size: int = 17
    bold: bool = False


@dataclass(frozen=True, kw_only=True)
class Chart:
    """Lines lie over areas, and texts over both. The title and the note go outside the chart."""

    title: str
    width: int
    height: int
    areas: Sequence[Area] = ()
    lines: Sequence[Line] = ()
    texts: Sequence[Caption] = ()
    note: str = ""


def rectangle(left: float, top: float, right: float, bottom: float, colour: Colour) -> Area:
    return Area([(left, top), (right, top), (right, bottom), (left, bottom)], colour)
