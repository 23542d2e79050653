"""The 16 AHA segments: the anterior wall is up and the septum is left, as in the AHA's diagram."""

import math

from pipeline.measurements import AHA_SEGMENTS, SEGMENTAL
from pipeline.types import Analysed
from worker.report.charts.shapes import Area, Caption, Chart, Line, Point, rectangle
from worker.report.colours import BACKGROUND, BRIGHT_SHARE, PANEL, TEXT, Colour, heat

SCALES = {
    "thickness_mm": (2, 20),
    "thickening_percent": (0, 120),
    "circumferential_strain_percent": (0, -30),
    "radial_strain_percent": (0, 100),
    "saliency_ed": (0, 0.6),
}
"""The values at the dark and at the bright end: fixed, so that patients can be compared."""
SIDE, RADIUS, RING_WIDTH = 310, 122, 35
CENTRE = SIDE / 2, 142
SCALE_STEPS = 32
ARC_STEP_DEGREES = 5


def _polar(radius: float, degrees: float) -> Point:
    """Angles run clockwise from the right."""
    angle = math.radians(degrees)
    return CENTRE[0] + radius * math.cos(angle), CENTRE[1] + radius * math.sin(angle)


def sector(segment: int) -> tuple[list[Point], Point]:
    """Its closed outline and its middle. Segments count from 0."""
    ring, position = divmod(segment, 6)
    span = 90 if ring == 2 else 60
    middle, outer = -90 - position * span, RADIUS - RING_WIDTH * ring
    angles = range(middle - span // 2, middle + span // 2 + 1, ARC_STEP_DEGREES)
    outline = [_polar(outer, angle) for angle in angles]
    outline += [_polar(outer - RING_WIDTH, angle) for angle in reversed(angles)]
    return [*outline, outline[0]], _polar(outer - RING_WIDTH / 2, middle)


_SECTORS = [sector(segment) for segment in range(len(AHA_SEGMENTS))]
WALL_NAMES = [
    Caption(CENTRE[0], 9, "anterior", anchor="middle", size=14),
    Caption(CENTRE[0], 274, "inferior", anchor="middle", size=14),
    *(
        Caption(x, y, text, anchor="start" if wall == "septal" else "end", size=14)
        for x, wall in ((2, "septal"), (SIDE - 2, "lateral"))
        for y, text in ((40, "antero-"), (56, wall), (228, "infero-"), (244, wall))
    ),
]


def _scale(key: str) -> tuple[list[Area], list[Caption]]:
    (dark, bright), left, right = SCALES[key], 70, SIDE - 70
    step = (right - left) / SCALE_STEPS
    fills = (_fill_and_ink(n, 0, SCALE_STEPS - 1)[0] for n in range(SCALE_STEPS))
    # Each runs under the next, so that no seam shows between them.
    bar = [rectangle(left + n * step, 291, right, 303, fill) for n, fill in enumerate(fills)]
    return bar, [
        Caption(left - 6, 297, f"{dark:g}", anchor="end", size=14),
        Caption(right + 6, 297, f"{bright:g}", size=14),
    ]


def _fill_and_ink(value: float | None, dark: float, bright: float) -> tuple[Colour, Colour]:
    if value is None:
        return PANEL, TEXT
    share = (value - dark) / (bright - dark)
    red, green, blue = heat(share).tolist()
    return (red, green, blue), BACKGROUND if share > BRIGHT_SHARE else TEXT


def bullseye(result: Analysed, key: str) -> Chart:
    """A segment without a value is grey, and shows a dash."""
    measurement = SEGMENTAL[key]
    values = result.segments.get(key) or [None] * len(AHA_SEGMENTS)
    areas, texts = [], []
    for (outline, middle), segment, value in zip(_SECTORS, AHA_SEGMENTS, values, strict=True):
        fill, ink = _fill_and_ink(value, *SCALES[key])
        areas.append(Area(outline, fill, segment.meaning))
        texts.append(Caption(*middle, measurement.text(value), ink, "middle", size=14))
    bar, ends = _scale(key)
    unit = f" ({measurement.shown_unit})" if measurement.shown_unit else ""
    return Chart(
        title=measurement.name + unit,
        width=SIDE,
        height=SIDE,
        areas=areas + bar,
        lines=[Line(outline, BACKGROUND, 1.5) for outline, _ in _SECTORS],
        texts=texts + WALL_NAMES + ends,
    )


def bullseyes(result: Analysed) -> list[Chart]:
    return [bullseye(result, key) for key in SCALES if key not in result.withheld]
