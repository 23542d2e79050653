"""A square-pixel grid laid over the source images, and resampling to it and back.

Points are `(row, column)` in mm from the centre of the first source pixel.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

Spacing = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class View:
    centre_mm: tuple[float, float]
    angle: float
    """Radians from the source's column axis to the view's, toward the source's row axis."""
    pixel_mm: float
    shape: tuple[int, int]

    def axes(self) -> Tensor:
        """The view's row and column directions in the source, one per row."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return torch.tensor([[cos, -sin], [sin, cos]])

    def points_mm(self) -> Tensor:
        """Source position of each pixel, `[row, column, 2]`."""
        offsets = pixel_grid(self.shape) - (torch.tensor(self.shape) - 1) / 2
        return offsets * self.pixel_mm @ self.axes() + torch.tensor(self.centre_mm)

    def pixels_at(self, points_mm: Tensor) -> Tensor:
        """Fractional `(row, column)` in the view of each source point."""
        offsets = (points_mm - torch.tensor(self.centre_mm)) @ self.axes().T / self.pixel_mm
        return offsets + (torch.tensor(self.shape) - 1) / 2


def pixel_grid(shape: tuple[int, ...]) -> Tensor:
    rows, columns = (torch.arange(side, dtype=torch.float32) for side in shape)
    return torch.stack(torch.meshgrid(rows, columns, indexing="ij"), dim=-1)


def interpolate_at(images: Tensor, pixels: Tensor, *, outside: str = "zeros") -> Tensor:
    """Bilinear values of `[batch, channel, row, column]` at fractional `(row, column)` pixels."""
    pixels = pixels.to(images.device)
    sides = torch.tensor(images.shape[-2:], device=images.device)
    grid = ((2 * pixels + 1) / sides - 1).flip(-1).expand(len(images), -1, -1, -1)
    return functional.grid_sample(images, grid, padding_mode=outside, align_corners=False)


def resample(
    images: Tensor, spacing_mm: Spacing, view: View, *, warp_mm: Tensor | None = None
) -> Tensor:
    """`[batch, channel, row, column]` on the view's grid, averaging where the source is finer.

    `warp_mm` is a coarse `[2, rows, columns]` displacement, for augmentation.
    """
    factor = max(1, round(view.pixel_mm / min(spacing_mm)))
    shape = (view.shape[0] * factor, view.shape[1] * factor)
    points = replace(view, pixel_mm=view.pixel_mm / factor, shape=shape).points_mm()
    if warp_mm is not None:
        warp = functional.interpolate(warp_mm[None], shape, mode="bilinear", align_corners=True)
        points = points + warp[0].permute(1, 2, 0)
    values = interpolate_at(images, points / torch.tensor(spacing_mm))
    return functional.avg_pool2d(values, factor) if factor > 1 else values


def source_box(
    view: View, spacing_mm: Spacing, shape: tuple[int, ...]
) -> tuple[tuple[slice, slice], Tensor]:
    """The box of source pixels that holds the view, and where in the view each of them lies."""
    spacing = torch.tensor(spacing_mm)
    corners = view.points_mm().flatten(0, 1) / spacing
    start = corners.amin(0).floor().clamp(min=0)
    stop = torch.minimum(corners.amax(0).ceil() + 1, torch.tensor(shape))
    rows, columns = (slice(int(a), int(b)) for a, b in zip(start, stop, strict=True))
    pixels = pixel_grid((rows.stop - rows.start, columns.stop - columns.start)) + start
    return (rows, columns), view.pixels_at(pixels * spacing)


def to_source(maps: Tensor, view: View, spacing_mm: Spacing, shape: tuple[int, ...]) -> Tensor:
    """`[batch, channel, row, column]` back on the source's grid; zero outside the view."""
    box, pixels = source_box(view, spacing_mm, shape)
    whole = maps.new_zeros(*maps.shape[:2], *shape)
    whole[:, :, *box] = interpolate_at(maps, pixels)
    return whole


@dataclass(frozen=True, kw_only=True)
class Framing:
    """How a heart is placed in its view: centred, zoomed to fit, with the RV on the left."""

    shape: tuple[int, int]
    fill: float
    pixel_range_mm: tuple[float, float]

    def view(self, lv_points_mm: Tensor, rv_points_mm: Tensor) -> View:
        """The view of a heart, given the `[point, 2]` that each ventricle covers in any slice."""
        toward_lv = torch.tensor([0.0, 1.0])
        if len(rv_points_mm):
            toward_lv = lv_points_mm.mean(0) - rv_points_mm.mean(0)
        angle = math.atan2(float(toward_lv[0]), float(toward_lv[1]))
        view = View(centre_mm=(0, 0), angle=angle, pixel_mm=1, shape=self.shape)
        turned = torch.cat([lv_points_mm, rv_points_mm]) @ view.axes().T
        low, high = torch.quantile(turned, torch.tensor([0.002, 0.998]), dim=0)
        row, column = ((low + high) / 2 @ view.axes()).tolist()
        fitting_mm = float(((high - low) / torch.tensor(self.shape)).max()) / self.fill
        finest, coarsest = self.pixel_range_mm
        return replace(
            view, centre_mm=(row, column), pixel_mm=min(max(fitting_mm, finest), coarsest)
        )
