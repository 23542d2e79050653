"""What the networks are fed. Training and inference both go through here, so they cannot drift."""

import torch
from torch import Tensor

CONTEXT_MM = 10.0
"""A slice is shown with its neighbours at about this distance."""


def context_step(slice_spacing_mm: float) -> int:
    return max(1, round(CONTEXT_MM / slice_spacing_mm))


def with_neighbours(stacks: Tensor, step: int) -> Tensor:
    """`[phase, slice, row, column]` to `[phase x slice, 3, row, column]`; end slices repeat."""
    count = stacks.shape[1]
    index = (torch.arange(count)[:, None] + torch.tensor([-step, 0, step])).clamp(0, count - 1)
    return stacks[:, index].flatten(0, 1)


def standardise(images: Tensor) -> Tensor:
    """Zero mean and unit spread for each image, so that a slice's own gain does not matter."""
    centred = images - images.mean(dim=(-2, -1), keepdim=True)
    spread = centred.square().mean(dim=(-2, -1), keepdim=True).sqrt()
    return (centred / spread.clamp(min=1e-12)).clamp(max=6)


def tissue_level(images: Tensor) -> Tensor:
    """A typical tissue intensity per image. Self-weighting makes it blind to air and padding."""
    weights = images.clamp(min=0).sqrt()
    level = (weights * images).sum(dim=(-2, -1)) / weights.sum(dim=(-2, -1)).clamp(min=1e-12)
    return level.clamp(min=1e-12)[..., None, None]


def compress(relative: Tensor) -> Tensor:
    """The locator's input, from intensities divided by their `tissue_level`."""
    return 2 * relative.clamp(0, 8).sqrt() - 1.5


def is_blank(images: Tensor) -> Tensor:
    """Whether each image of `[..., row, column]` has one value throughout."""
    return images.amax((-2, -1)) - images.amin((-2, -1)) <= 1e-5 * images.amax((-2, -1))
