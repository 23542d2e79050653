"""Every slice of a phase with its contours, drawn once for the summary, the PDF and the movie."""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from contourpy import contour_generator
from numpy.typing import NDArray
from PIL import Image

from pipeline.measurements import DISCLAIMER, STRUCTURE_COLOURS
from pipeline.types import LV, MYOCARDIUM, RV, Analysis, Cine
from worker.report.canvas import Canvas
from worker.report.colours import AMBER, BACKGROUND, heat
from worker.report.overlays import Overlays, as_bytes, heart_box

TILE, MOST_WIDTH, FOOTER = 232, 960, 32
"""In pixels: a slice's longer side, a row of slices, and the line of text under them."""
WHITE_PERCENTILE = 99.8
_HEAT = heat(np.linspace(0, 1, 256))
_HEIGHTS, _LEVELS = np.array([0.0, -1, 1, 2]), {RV: -0.5, MYOCARDIUM: 0.5, LV: 1.5}
"""By label: one landscape holds all three contours, and keeps them apart along the septum."""

Box = tuple[slice, slice]


def _smoothed(loop: NDArray[np.float64]) -> NDArray[np.float64]:
    """Takes out the pixels' steps."""
    ring = np.concatenate([loop[-2:-1], loop, loop[1:2]])
    return np.asarray(ring[:-2] + 2 * ring[1:-1] + ring[2:]) / 4


class Slices:
    """The heart's box, base first. A structure that failed its checks has no contour."""

    def __init__(
        self, pixels: NDArray[Any], box: Box, spacing_mm: tuple[float, ...], analysis: Analysis
    ) -> None:
        """`pixels` is `[phase, slice, row, column]` within the box."""
        self._pixels, self._box, self._analysis = pixels, box, analysis
        self._kept: dict[int, Image.Image] = {}
        count = pixels.shape[1]
        self._order = list(range(count))[:: 1 if analysis.result.cine.base_first else -1]
        self._columns = math.ceil(math.sqrt(1.3 * count))
        self._rows = math.ceil(count / self._columns)
        size_mm = np.multiply(pixels.shape[2:], spacing_mm)
        zoom = min(TILE, MOST_WIDTH // self._columns) / size_mm.max()
        self._tile = 2 * round(size_mm[1] * zoom / 2), 2 * round(size_mm[0] * zoom / 2)
        self.size = self._columns * self._tile[0], self._rows * self._tile[1]
        sample = pixels[[analysis.ed_phase, analysis.es_phase], :, ::3, ::3]
        window = np.percentile(sample, [0, WHITE_PERCENTILE], axis=(0, 2, 3)).astype(np.float32)
        self._black, white = window[..., None, None]
        self._gain = 255 / np.maximum(white - self._black, 1e-12)

    @classmethod
    def of_cine(cls, cine: Cine, analysis: Analysis) -> Self:
        box = heart_box(cine, analysis)
        return cls(cine.pixels[:, :, *box], box, cine.spacing_mm, analysis)

    @classmethod
    def of_overlays(cls, stored: Overlays, analysis: Analysis) -> Self:
        return cls(stored.stack("images"), stored.box, tuple(stored.spacing_mm), analysis)

    def _mosaic(self, volume: NDArray[Any]) -> NDArray[np.uint8]:
        """An empty pixel around each slice parts them, and closes every contour."""
        count, height, width = volume.shape
        cells = np.zeros((self._rows * self._columns, height + 2, width + 2), np.uint8)
        cells[:count, 1:-1, 1:-1] = volume[self._order]
        rows = cells.reshape(self._rows, self._columns, height + 2, width + 2).swapaxes(1, 2)
        return rows.reshape(self._rows * (height + 2), -1)

    def _enlarged(self, volume: NDArray[Any]) -> Image.Image:
        return Image.fromarray(self._mosaic(volume)).resize(self.size, Image.Resampling.BILINEAR)

    def _grey(self, phase: int) -> Image.Image:
        return self._enlarged(((self._pixels[phase] - self._black) * self._gain).clip(0, 255))

    def _place(self, index: int) -> tuple[int, int, int, int]:
        (row, column), (width, height) = divmod(self._order.index(index), self._columns), self._tile
        return column * width, row * height, (column + 1) * width, (row + 1) * height

    def _draw(self, phase: int) -> Image.Image:
        canvas = Canvas(self.size[0], self.size[1] + FOOTER)
        canvas.image.paste(self._grey(phase))
        labels = self._mosaic(self._analysis.labels[phase, :, *self._box])
        zoom = np.divide(self.size, labels.shape[::-1])
        contours = contour_generator(z=_HEIGHTS[labels], line_type="Separate")
        for label in self._analysis.trusted_labels:
            for loop in contours.lines(_LEVELS[label]):
                points = (_smoothed(np.asarray(loop)) + 0.5) * zoom
                canvas.draw.line(points.tolist(), STRUCTURE_COLOURS[label], 2)
        for index in self._order:
            left, top, *_ = self._place(index)
            canvas.draw.rectangle((left, top, left + 70, top + 21), BACKGROUND)
            canvas.text(left + 5, top + 11, f"Slice {index + 1}", size=15)
        name = self._analysis.result.measured_phases.get(phase, "")
        middle = self.size[1] + FOOTER / 2
        canvas.text(6, middle, f"Phase {phase + 1} of {len(self._pixels)}  {name}", size=16)
        canvas.text(self.size[0] - 6, middle, DISCLAIMER, AMBER, size=16, anchor="rm")
        return canvas.image

    def picture(self, phase: int) -> Image.Image:
        """All slices, above a footer."""
        if phase not in self._kept:
            self._kept[phase] = self._draw(phase)
        return self._kept[phase]

    def pictures(self) -> Iterator[Image.Image]:
        """Of every phase. They are not kept."""
        for phase in range(len(self._pixels)):
            yield self._kept.get(phase) or self._draw(phase)

    def tile(self, phase: int, index: int) -> Image.Image:
        return self.picture(phase).crop(self._place(index))

    def thirds(self) -> dict[str, int]:
        """The slices in the middles of the LV's thirds at end-diastole."""
        labels = self._analysis.labels[self._analysis.ed_phase]
        cavity = [index for index in self._order if (labels[index] == LV).any()] or self._order
        shares = {"base": 1 / 6, "mid": 0.48, "apex": 0.78}
        return {name: cavity[int(share * len(cavity))] for name, share in shares.items()}

    def saliency(self, index: int) -> list[Image.Image]:
        """One slice at ED and at ES, or nothing if there are no maps."""
        analysis, blends = self._analysis, []
        if analysis.saliency is None:
            return []
        phases = analysis.ed_phase, analysis.es_phase
        for phase, salient in zip(phases, analysis.saliency, strict=True):
            grey = (self._pixels[phase, index] - self._black[index]) * self._gain[index]
            colours = _HEAT[as_bytes(salient[index, *self._box], percentile=99.5)]
            blend = Image.fromarray(
                colours // 2 + grey.clip(0, 255).astype(np.uint8)[..., None] // 2
            )
            blends.append(blend.resize(self._tile, Image.Resampling.BILINEAR))
        return blends
