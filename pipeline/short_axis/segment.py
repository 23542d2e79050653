"""Segments every phase: the job of the first paper's LVRV-net."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.geometry.view import View, interpolate_at, source_box
from pipeline.networks.inputs import context_step, is_blank, standardise, with_neighbours
from pipeline.networks.models import Models
from pipeline.types import MYOCARDIUM, Cine

CHUNK_PIXELS = 1_000_000
MIN_READABLE_PIXELS = 20


@dataclass(frozen=True, kw_only=True, eq=False)
class Segmentation:
    labels: NDArray[np.uint8]
    """`[phase, slice, row, column]` of the source pixels in `box`, with no rules applied."""
    box: tuple[slice, slice]
    levels: NDArray[np.float32]
    """`[phase, slice]`: where along the LV each image seems to lie, from 0 at the base to 1."""
    clockwise: float
    """Log-odds that the anterior wall follows the septum clockwise, as the view is displayed."""
    doubt: NDArray[np.float32]
    """`[phase, slice]`: mean probability, inside the LV, that a pixel has the wrong label."""


def _facts(output: Tensor, probabilities: Tensor) -> Tensor:
    """Level, side and doubt of each image, averaged inside its LV; NaN where it has none."""
    lv = probabilities[:, MYOCARDIUM:].sum(1, keepdim=True)
    lv = lv * (lv > 0.5)
    maps = torch.cat([output[:, 4:], 1 - probabilities.amax(1, keepdim=True)], dim=1)
    area = lv.sum((2, 3))
    return torch.where(area > MIN_READABLE_PIXELS, (maps * lv).sum((2, 3)) / area, torch.nan)


def _labels(probabilities: Tensor) -> Tensor:
    """The same as `argmax(1)`, which is several times slower on a CPU."""
    background, rv, myocardium, lv = probabilities.unbind(1)
    outer = (rv > background).to(torch.uint8)
    inner = (lv > myocardium).to(torch.uint8) + MYOCARDIUM
    return torch.where(torch.maximum(myocardium, lv) > torch.maximum(background, rv), inner, outer)


def segment(images: Tensor, view: View, cine: Cine, models: Models) -> Segmentation:
    """`images` is the cine on the view's grid. Probabilities return to the source grid first."""
    phases, slices = images.shape[:2]
    rows, columns = cine.pixels.shape[2:]
    box, pixels = source_box(view, cine.spacing_mm, (rows, columns))
    step = context_step(cine.slice_spacing_mm)
    chunk = max(1, max(CHUNK_PIXELS, models.segmenter.batch_pixels) // images[0].numel())
    labels = np.zeros((phases * slices, *pixels.shape[:2]), np.uint8)
    facts, done = [], 0
    for stacks in images.split(chunk):
        output = models.segmenter(with_neighbours(standardise(stacks), step))
        probabilities = output[:, :4].softmax(1)
        facts.append(_facts(output, probabilities))
        heart = (probabilities[:, 0].amin(0) < 0.75).float()
        covered = interpolate_at(heart[None, None], pixels)[0, 0].nonzero()
        if len(covered):
            (top, left), (bottom, right) = covered.amin(0).tolist(), (covered.amax(0) + 1).tolist()
            found = _labels(interpolate_at(probabilities, pixels[top:bottom, left:right]))
            labels[done : done + len(found), top:bottom, left:right] = found.cpu().numpy()
        done += len(output)
    # The network would guess at a blank image from its neighbours.
    blank = is_blank(images).flatten()
    labels[blank.cpu().numpy()] = 0
    readings = torch.cat(facts).masked_fill_(blank[:, None], torch.nan)
    levels, sides, doubt = readings.T.unflatten(1, (phases, slices)).cpu()
    return Segmentation(
        labels=labels.reshape(phases, slices, *labels.shape[1:]),
        box=box,
        levels=levels.numpy(),
        clockwise=float(sides.nanmean().nan_to_num()),
        doubt=doubt.numpy(),
    )
