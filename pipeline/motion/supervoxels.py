"""SLIC supervoxels (Atehortúa 2022, eq. 7-10), as batched matrix products on any device."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.motion.sums import sums_by

SIDE = 7
COMPACTNESS = 0.1
"""The intensity difference, as a share of the range, that counts as much as one cell's width."""
ITERATIONS = 10
FITTING_STRIDE = 9
"""Centres are fitted on every ninth voxel of a cell, which falls evenly in all three axes."""


def _cells(volume: Tensor, cell: list[int]) -> Tensor:
    """`[channel, slice, row, column]` to `[cell, channel, voxel]`."""
    blocks = volume.unfold(1, cell[0], cell[0]).unfold(2, SIDE, SIDE).unfold(3, SIDE, SIDE)
    return blocks.flatten(4).flatten(1, 3).transpose(0, 1)


def _neighbours(counts: list[int], device: torch.device) -> Tensor:
    """`[cell, candidate]`: the cells around each one, whose centres may claim its voxels."""
    numbers = torch.arange(math.prod(counts), device=device).view(counts)
    for axis, count in enumerate(counts):
        width = min(3, count)
        starts = (torch.arange(count, device=device) - 1).clamp(0, count - width)
        numbers = numbers.unfold(axis, width, 1).index_select(axis, starts)
    return numbers.flatten(3).flatten(0, 2)


def _nearest(voxels: Tensor, centres: Tensor, candidates: Tensor) -> Tensor:
    options = centres[candidates]
    lengths = options.square().sum(2)[:, None]
    distances = torch.baddbmm(lengths, voxels.mT, options.mT, alpha=-2)
    return candidates.gather(1, distances.min(2).indices)


def supervoxels(volume: Tensor) -> Tensor:
    """The region number of each voxel of `[slice, row, column]`."""
    shape = volume.shape
    layers = max(1, round(shape[0] / SIDE))
    cell = [math.ceil(shape[0] / layers), SIDE, SIDE]
    counts = [math.ceil(side / size) for side, size in zip(shape, cell, strict=True)]
    padded = [count * size for count, size in zip(counts, cell, strict=True)]
    low, high = volume.aminmax()
    intensity = (volume - low) / (high - low).clamp(min=1e-12) / COMPACTNESS
    margins = [n for axis in (2, 1, 0) for n in (0, padded[axis] - shape[axis])]
    axes = [(torch.arange(side, device=volume.device) - side / 2) / SIDE for side in padded]
    features = [
        functional.pad(intensity[None], margins, mode="replicate")[0],
        *torch.meshgrid(*axes, indexing="ij"),
    ]
    voxels = _cells(torch.stack(features), cell)
    sample = voxels[..., ::FITTING_STRIDE].contiguous()
    weighted = functional.pad(sample, (0, 0, 0, 1), value=1).transpose(0, 1).flatten(1)
    candidates, centres = _neighbours(counts, volume.device), sample.mean(2)
    for _ in range(ITERATIONS):
        owners = _nearest(sample, centres, candidates).flatten()
        sums = sums_by(owners, weighted, len(centres)).T
        centres = torch.where(sums[:, 4:] > 0, sums[:, :4] / sums[:, 4:], centres)
    owners = _nearest(voxels, centres, candidates).view(*counts, *cell)
    return owners.permute(0, 3, 1, 4, 2, 5).reshape(padded)[: shape[0], : shape[1], : shape[2]]
