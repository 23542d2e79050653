"""Text and charts on a Pillow image."""

import textwrap
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from worker.report.charts.shapes import Chart, Point
from worker.report.colours import BACKGROUND, TEXT, Colour

ANCHORS = {"start": "lm", "middle": "mm", "end": "rm"}
SUPERSAMPLING = 2


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int


@cache
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    """DejaVu Sans, from matplotlib's data and without importing it."""
    package = find_spec("matplotlib")
    fonts = Path(str(package and package.origin)).parent / "mpl-data" / "fonts" / "ttf"
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(fonts / name, size, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=4096)
def _glyphs(text: str, size: int, bold: bool, anchor: str) -> tuple[Image.Image, int, int]:
    """Cached, because most of a summary's words are those of the last one."""
    font = _font(size, bold)
    left, top, right, bottom = map(int, font.getbbox(text, anchor=anchor))
    mask = Image.new("L", (max(right - left, 1), max(bottom - top, 1)))
    ImageDraw.Draw(mask).text((-left, -top), text, fill=255, font=font, anchor=anchor)
    return mask, left, top


def can_draw(text: str) -> bool:
    """Whether its letters are all of scripts that the font has, and that need no shaping."""
    names = (unicodedata.name(letter, "") for letter in text if letter.isalpha())
    return all(name.startswith(("LATIN", "GREEK", "CYRILLIC", "MICRO")) for name in names)


@lru_cache(maxsize=4096)
def _width(text: str, size: int, bold: bool) -> float:
    return _font(size, bold).getlength(text)


def wrapped(text: str, width: int, size: int, *, bold: bool = False) -> list[str]:
    """By the font's own widths: capitals take half as much room again."""
    longest = width // (2 * size)
    lines: list[list[str]] = []
    room = 0.0
    for word in (part for whole in text.split() for part in textwrap.wrap(whole, longest)):
        needed = _width(f"{word} ", size, bold)
        if needed > room:
            lines.append([])
            room = width
        lines[-1].append(word)
        room -= needed
    return [" ".join(line) for line in lines]


def _supersampled(points: Sequence[Point]) -> list[Point]:
    return [(x * SUPERSAMPLING, y * SUPERSAMPLING) for x, y in points]


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width, height), BACKGROUND)
        self.draw = ImageDraw.Draw(self.image)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        colour: Colour = TEXT,
        *,
        size: int = 20,
        bold: bool = False,
        anchor: str = "lm",
    ) -> None:
        mask, left, top = _glyphs(text, size, bold, anchor)
        self.image.paste(colour, (round(x) + left, round(y) + top), mask)

    def chart(self, left: int, top: int, chart: Chart) -> None:
        """Pillow does not smooth shapes, so they are drawn larger and then reduced."""
        size = chart.width * SUPERSAMPLING, chart.height * SUPERSAMPLING
        large = Image.new("RGB", size, BACKGROUND)
        draw = ImageDraw.Draw(large)
        for area in chart.areas:
            draw.polygon(_supersampled(area.points), area.colour)
        for line in chart.lines:
            draw.line(_supersampled(line.points), line.colour, round(line.width * SUPERSAMPLING))
        self.image.paste(large.reduce(SUPERSAMPLING), (left, top))
        for text in chart.texts:
            x, y, anchor = left + text.x, top + text.y, ANCHORS[text.anchor]
            self.text(x, y, text.text, text.colour, size=text.size, bold=text.bold, anchor=anchor)
