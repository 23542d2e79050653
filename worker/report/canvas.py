"""Colours, text and smooth shapes."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]

BACKGROUND, PANEL, RULE = (14, 17, 22), (26, 31, 39), (66, 75, 88)
TEXT, MUTED, AMBER, RED = (232, 236, 241), (160, 170, 184), (255, 196, 80), (255, 110, 100)
BLUE = (110, 170, 255)
HEAT = np.array([(30, 20, 80), (120, 30, 120), (205, 65, 85), (250, 150, 30), (250, 250, 160)])
SUPERSAMPLING = 2


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int


def heat(share: NDArray[np.float64] | float) -> NDArray[np.uint8]:
    stops = np.linspace(0, 1, len(HEAT))
    return np.stack([np.interp(share, stops, channel) for channel in HEAT.T], -1).astype(np.uint8)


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


def wrapped(text: str, width: int, size: int) -> list[str]:
    return textwrap.wrap(text, int(width / (0.54 * size)))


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

    @contextmanager
    def smooth(self, box: Box, fill: Colour = BACKGROUND) -> Iterator[ImageDraw.ImageDraw]:
        """Draw in the box at `SUPERSAMPLING` times its size."""
        large = Image.new("RGB", (box.width * SUPERSAMPLING, box.height * SUPERSAMPLING), fill)
        yield ImageDraw.Draw(large)
        self.image.paste(large.reduce(SUPERSAMPLING), box[:2])
