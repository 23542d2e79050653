"""Base, mid and apex with their contours, and the saliency overlay."""

from PIL import ImageOps

from pipeline.types import Layout
from worker.report.canvas import Canvas
from worker.report.colours import BACKGROUND
from worker.report.slices import TILE, Slices

GAP = 4


def tiles(canvas: Canvas, left: int, top: int, slices: Slices, cine: Layout) -> None:
    thirds = slices.thirds()
    saliency = slices.saliency(thirds["mid"])
    for row, (moment, phase) in enumerate((("ED", cine.ed_phase), ("ES", cine.es_phase))):
        pictures = {name: slices.tile(phase, index) for name, index in thirds.items()}
        if saliency:
            pictures["saliency"] = saliency[row]
        for column, (name, picture) in enumerate(pictures.items()):
            x, y = left + column * (TILE + GAP), top + row * (TILE + GAP)
            canvas.image.paste(ImageOps.contain(picture, (TILE, TILE)), (x, y))
            canvas.draw.rectangle((x, y, x + 116, y + 30), BACKGROUND)
            canvas.text(x + 4, y + 15, f"{moment} {name}", size=17)
