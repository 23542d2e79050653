"""Base, mid and apex with their contours, and the saliency overlay."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pipeline.measurements import STRUCTURE_COLOURS
from pipeline.types import LV, MYOCARDIUM, RV, Analysis, Cine
from worker.report.colours import BACKGROUND, heat
from worker.report.overlays import as_bytes, heart_box
from worker.report.summary.canvas import Box, Canvas

GAP = 4
_HEAT = heat(np.linspace(0, 1, 256))


def _enlarged(image: NDArray[np.uint8], size: tuple[int, int]) -> NDArray[np.uint8]:
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))


def _outlined(
    grey: NDArray[np.uint8], labels: NDArray[np.uint8], size: tuple[int, int]
) -> NDArray[np.uint8]:
    picture = np.repeat(grey[..., None], 3, axis=2)
    for code, mask in ((RV, labels == RV), (MYOCARDIUM, labels >= MYOCARDIUM), (LV, labels == LV)):
        inside = _enlarged(mask * np.uint8(255), size) > 127
        edge = np.zeros_like(inside)
        for axis in (0, 1):
            edge |= inside != np.roll(inside, 1, axis)
        picture[edge] = STRUCTURE_COLOURS[code]
    return picture


def shown_slices(analysis: Analysis) -> dict[str, int]:
    """The middles of the thirds of the LV at end-diastole."""
    (cavity,) = (analysis.labels[analysis.ed_phase] == LV).any(axis=(1, 2)).nonzero()
    cavity = cavity if analysis.result.cine.base_first else cavity[::-1]
    shares = {"base": 1 / 6, "mid": 0.48, "apex": 0.78}
    return {name: int(cavity[int(share * len(cavity))]) for name, share in shares.items()}


def tiles(canvas: Canvas, box: Box, cine: Cine, analysis: Analysis) -> None:
    crop, slices = heart_box(cine, analysis), shown_slices(analysis)
    side = box.height // 2 - GAP
    height_mm, width_mm = np.multiply(cine.pixels[0, 0][crop].shape, cine.spacing_mm)
    zoom = side / max(height_mm, width_mm)
    size = round(width_mm * zoom), round(height_mm * zoom)
    for row, (phase_name, phase) in enumerate(
        (("ED", analysis.ed_phase), ("ES", analysis.es_phase))
    ):
        pictures, greys = {}, {}
        for name, index in slices.items():
            greys[name] = _enlarged(as_bytes(cine.pixels[phase, index][crop], percentile=99), size)
            pictures[name] = _outlined(greys[name], analysis.labels[phase, index][crop], size)
        if analysis.saliency is not None:
            salient = as_bytes(analysis.saliency[row, slices["mid"]][crop], percentile=99.5)
            colours = _HEAT[_enlarged(salient, size)]
            pictures["saliency"] = colours // 2 + greys["mid"][..., None] // 2
        for column, (name, picture) in enumerate(pictures.items()):
            left, top = box.left + column * (side + GAP), box.top + row * (side + GAP)
            canvas.image.paste(Image.fromarray(picture), (left, top))
            caption = f"{phase_name} {name}"
            canvas.draw.rectangle((left, top, left + 14 + 10 * len(caption), top + 24), BACKGROUND)
            canvas.text(left + 4, top + 12, caption, size=17)
