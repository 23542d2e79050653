"""Segments images of the heart: the job of the first paper's LVRV-net."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.geometry.heart import SliceReadings
from pipeline.geometry.view import View, interpolate_at, source_box
from pipeline.networks.inputs import context_step, is_blank, standardise, with_neighbours
from pipeline.networks.models import Network
from pipeline.networks.outputs import SegmenterOutput, chamber_weights
from pipeline.types import MYOCARDIUM, Cine

CHUNK_PIXELS = 330_000
"""Of all passes together. The output maps take about 150 bytes for each."""
MIN_READABLE_PIXELS = 20


@dataclass(frozen=True)
class Pass:
    """One run of a segmenter. It has learnt both mirror images and both orders of the slices."""

    network: Network
    mirrored: bool = False
    reversed: bool = False

    def __call__(self, inputs: Tensor) -> SegmenterOutput:
        inputs = inputs.flip(1) if self.reversed else inputs
        if self.mirrored:
            return SegmenterOutput(self.network(inputs.flip(2))).mirrored()
        return SegmenterOutput(self.network(inputs))


def ensemble(networks: Sequence[Network]) -> list[Pass]:
    """Every network and every way of turning the stack, each at least once."""
    turns = list(product((False, True), repeat=2))
    count = max(len(networks), len(turns))
    return [Pass(networks[n % len(networks)], *turns[n % len(turns)]) for n in range(count)]


def _readings(output: SegmenterOutput, probabilities: Tensor) -> Tensor:
    """Of each image, in the order of the fields of `SliceReadings`."""
    lv = probabilities[:, MYOCARDIUM:].sum(1, keepdim=True)
    lv = lv * (lv > 0.5)
    maps = torch.cat([output.level_and_side, 1 - probabilities.amax(1, keepdim=True)], dim=1)
    area = lv.sum((2, 3))
    inside = torch.where(area > MIN_READABLE_PIXELS, (maps * lv).sum((2, 3)) / area, torch.nan)
    if not output.reads_valves:
        return torch.cat([inside, torch.full_like(inside, torch.nan)], dim=1)
    weights = chamber_weights(probabilities)
    below = (output.below_valve * weights).sum((2, 3))
    return torch.cat([inside, below, output.depth_mm(weights)[:, None]], dim=1)


def _labels(probabilities: Tensor) -> Tensor:
    """The same as `argmax(1)`, which is several times slower on a CPU."""
    background, rv, myocardium, lv = probabilities.unbind(1)
    outer = (rv > background).to(torch.uint8)
    inner = (lv > myocardium).to(torch.uint8) + MYOCARDIUM
    return torch.where(torch.maximum(myocardium, lv) > torch.maximum(background, rv), inner, outer)


def segment(
    images: Tensor, view: View, cine: Cine, passes: Sequence[Pass]
) -> tuple[NDArray[np.uint8], SliceReadings]:
    """Labels of the source pixels in the view's `source_box`, with no rules applied.

    `images` are phases of the cine on the view's grid. The passes' probabilities are averaged,
    and return to the source grid before labels are chosen.
    """
    phases, slices = images.shape[:2]
    _, pixels = source_box(view, cine.spacing_mm, cine.pixels.shape[2:])
    step = context_step(cine.slice_spacing_mm)
    at_once = max(CHUNK_PIXELS // len(passes), passes[0].network.batch_pixels)
    chunk = max(1, at_once // images[0].numel())
    labels = np.zeros((phases * slices, *pixels.shape[:2]), np.uint8)
    parts, done = [], 0
    for stacks in images.split(chunk):
        inputs = with_neighbours(standardise(stacks), step)
        outputs = [each(inputs) for each in passes]
        each = [output.probabilities for output in outputs]
        parts.append(torch.stack(list(map(_readings, outputs, each, strict=True))).nanmean(0))
        probabilities = sum(each[1:], each[0]) / len(each)
        heart = (probabilities[:, 0].amin(0) < 0.75).float()
        covered = interpolate_at(heart[None, None], pixels)[0, 0].nonzero()
        if len(covered):
            (top, left), (bottom, right) = covered.amin(0).tolist(), (covered.amax(0) + 1).tolist()
            found = _labels(interpolate_at(probabilities, pixels[top:bottom, left:right]))
            labels[done : done + len(found), top:bottom, left:right] = found.cpu().numpy()
        done += len(inputs)
    # The network would guess at a blank image from its neighbours.
    blank = is_blank(images).flatten()
    labels[blank.cpu().numpy()] = 0
    readings = torch.cat(parts).masked_fill_(blank[:, None], torch.nan)
    by_image = readings.T.unflatten(1, (phases, slices)).cpu().numpy()
    return labels.reshape(phases, slices, *labels.shape[1:]), SliceReadings(*by_image)
