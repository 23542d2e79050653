"""Apparent flow from end-diastole to other phases (Zheng 2019, section 3.2).

A flow is `[..., 2, row, column]`: how many view pixels, down and right, each end-diastolic pixel
has moved.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.geometry.view import View, interpolate_at, pixel_grid
from pipeline.networks.inputs import standardise
from pipeline.networks.models import Network
from pipeline.types import LV, RV


def middle_slices(ed_labels: NDArray[np.uint8], *, skip_base: float, skip_apex: float) -> range:
    """Slices with little through-plane motion, in a stack that starts at the base (3.5.1)."""
    has_lv, has_rv = ((ed_labels == code).any(axis=(1, 2)) for code in (LV, RV))
    if not has_lv.any():
        return range(0)
    first = int((has_lv & has_rv).argmax() if (has_lv & has_rv).any() else has_lv.argmax())
    stop = len(has_lv) - int(has_lv[::-1].argmax())
    height = stop - first
    return range(int(first + skip_base * height + 0.5), int(stop - skip_apex * height + 0.5))


def warp(images: Tensor, flow: Tensor) -> Tensor:
    """Images of the later phase, pulled back to end-diastole."""
    positions = pixel_grid(flow.shape[-2:]).to(flow.device) + flow.permute(0, 2, 3, 1)
    return interpolate_at(images, positions, outside="border")


def jacobian_determinant(flow: Tensor) -> Tensor:
    """Local change of area. The flow folds where it is not positive."""
    down, right = torch.gradient(flow, dim=(-2, -1))
    stretch = (1 + down[..., 0, :, :]) * (1 + right[..., 1, :, :])
    return stretch - right[..., 0, :, :] * down[..., 1, :, :]


def apparent_flow(images: Tensor, ed_phase: int, network: Network) -> Tensor:
    """Flow to every phase of `[phase, slice, row, column]`; to ED itself it is zero."""
    images = standardise(images)
    later = [phase for phase in range(len(images)) if phase != ed_phase]
    pairs = torch.stack(torch.broadcast_tensors(images[ed_phase], images[later]), dim=2)
    flow = images.new_zeros((*images.shape[:2], 2, *images.shape[2:]))
    flow[later] = network(pairs.flatten(0, 1)).unflatten(0, pairs.shape[:2])
    return flow


def follow(points_mm: NDArray[np.float64], flow: Tensor, view: View) -> NDArray[np.float64]:
    """Where `[slice, ..., 2]` end-diastolic points are in each phase: `[phase, slice, ..., 2]`."""
    points = torch.from_numpy(points_mm).float().reshape(len(points_mm), 1, -1, 2)
    moves = interpolate_at(flow.transpose(0, 1).flatten(1, 2), view.pixels_at(points))
    moves = moves[:, :, 0].unflatten(1, (-1, 2)).permute(1, 0, 3, 2).cpu()
    moves_mm = (moves * view.pixel_mm @ view.axes()).numpy()
    return np.asarray(points_mm + moves_mm.reshape(len(flow), *points_mm.shape))
