"""Random changes that stand in for other scanners, contrasts, resolutions and planning."""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from pipeline.geometry.view import View


def normal(rng: Generator, *shape: int) -> Tensor:
    return torch.from_numpy(rng.standard_normal(shape, dtype=np.float32))


def shifted(view: View, rng: Generator, spread_mm: float) -> View:
    row, column = rng.normal(view.centre_mm, spread_mm).tolist()
    return replace(view, centre_mm=(row, column))


def jittered(view: View, rng: Generator) -> View:
    """The view as a locator might give it, and now and then far worse."""
    turn = rng.uniform(-math.pi, math.pi) if rng.random() < 0.05 else rng.normal(0, 0.25)
    zoom = math.exp(rng.normal(0, 0.11))
    return replace(shifted(view, rng, 5), angle=view.angle + turn, pixel_mm=view.pixel_mm * zoom)


def random_warp_mm(rng: Generator, *, bend_mm: float, stretch_mm: float) -> Tensor:
    """A smooth displacement: local bending plus an overall stretch and shear."""
    bend = functional.interpolate(
        normal(rng, 1, 2, 6, 6), (21, 21), mode="bicubic", align_corners=True
    )[0]
    ramp = torch.linspace(-1, 1, 21)
    slopes = normal(rng, 2, 2, 1, 1) * stretch_mm
    return bend * bend_mm * rng.random() + slopes[0] * ramp + slopes[1] * ramp[:, None]


def _smooth_field(rng: Generator, cells: int, like: Tensor) -> Tensor:
    coarse = normal(rng, 1, 1, cells, cells)
    return functional.interpolate(coarse, like.shape[-2:], mode="bilinear", align_corners=True)[0]


def recontrasted(images: Tensor, rng: Generator) -> Tensor:
    """Coil shading, tone curve and sharpness, shared by `[channel, row, column]`."""
    peak = images.amax(dim=(-2, -1), keepdim=True).clamp(min=1e-6)
    x = images.clamp(min=0) / peak
    if rng.random() < 0.6:
        x = x ** math.exp(rng.normal(0, 0.25))
    if rng.random() < 0.25:
        x = x + rng.uniform(-0.7, 0.7) / 7 * torch.sin(7 * x + rng.uniform(0, 7))
        x = x - x.min()
    if rng.random() < 0.6:
        x = x * torch.exp(_smooth_field(rng, int(rng.integers(2, 6)), x) * rng.uniform(0, 0.35))
    if rng.random() < 0.35:
        blurred = functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False)
        x = torch.lerp(x, blurred, rng.uniform(-0.8, 1))
    if rng.random() < 0.12:
        factor = rng.uniform(0.45, 0.8)
        coarse = functional.interpolate(x[None], scale_factor=factor, mode="bilinear")
        x = functional.interpolate(coarse, x.shape[-2:], mode="bilinear")[0]
    return x * peak


def with_uneven_blood(image: Tensor, blood: Tensor, rng: Generator) -> Tensor:
    """Flow voids, and the weak blood-to-muscle contrast of gradient echo or of a late cine."""
    change = rng.normal(-0.1, 0.15) + _smooth_field(rng, 12, image)[0] * rng.uniform(0, 0.2)
    return image * torch.exp(change * blood)


def noisy(images: Tensor, rng: Generator) -> Tensor:
    if rng.random() > 0.35:
        return images
    spread = images.std(dim=(-2, -1), keepdim=True) * rng.uniform(0, 0.22)
    return (images + normal(rng, *images.shape) * spread).abs()
