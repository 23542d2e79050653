"""The LV wall of one phase as contours along rays, and its division into segments.

Angles are radians from the direction of the RV toward the anterior wall. The base comes first.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pipeline.types import LV, MYOCARDIUM, RV

Floats = NDArray[np.float64]

RAYS = 120
ANGLES = (np.arange(RAYS) + 0.5) * 2 * np.pi / RAYS
STEP_MM = 0.5
OPEN_WALL_MM = 1.5
"""A ray that crosses less muscle than this has left through a gap in the ring."""
MIN_CAVITY_MM2 = 30.0
RV_CONTACT_MM = (1.5, 3.0, 4.5, 6.0)
SLANTED_RADIUS = 0.6
TYPICAL_INSERTION = np.pi / 3


def _wrapped(angles: Floats) -> Floats:
    return (angles + np.pi) % (2 * np.pi) - np.pi


@dataclass(frozen=True, kw_only=True)
class Compass:
    """Turns angles around the LV into directions in the image, and back."""

    toward_rv: float
    """Radians clockwise from the column axis, as the image is displayed."""
    clockwise: bool

    def directions(self, angles: Floats) -> Floats:
        turned = self.toward_rv + (angles if self.clockwise else -angles)
        return np.stack([np.sin(turned), np.cos(turned)], axis=-1)

    def angles(self, offsets_mm: Floats) -> Floats:
        turned = _wrapped(np.arctan2(offsets_mm[..., 0], offsets_mm[..., 1]) - self.toward_rv)
        return turned if self.clockwise else -turned


@dataclass(frozen=True, kw_only=True, eq=False)
class Wall:
    compass: Compass
    slices: NDArray[np.intp]
    """The slices that show a cavity. Every other array has one row for each of them."""
    centres_mm: Floats
    inner_mm: Floats
    """`[slice, ray]`: distance from the centre to the endocardium."""
    outer_mm: Floats
    rv_angles: Floats
    """Of the RV's barycentre; zero where the slice has no RV."""
    touches_rv: NDArray[np.bool_]

    def points_mm(self, radii_mm: Floats) -> Floats:
        return self.centres_mm[:, None] + radii_mm[..., None] * self.compass.directions(ANGLES)

    @cached_property
    def closed(self) -> NDArray[np.bool_]:
        return np.asarray(self.outer_mm - self.inner_mm >= OPEN_WALL_MM)

    @cached_property
    def thickness_mm(self) -> Floats:
        """From each endocardial point to the nearest epicardial one."""
        gaps = self.points_mm(self.inner_mm)[:, :, None] - self.points_mm(self.outer_mm)[:, None]
        return np.asarray(np.sqrt(np.square(gaps).sum(-1).min(-1)))

    @cached_property
    def thirds(self) -> NDArray[np.intp]:
        """0 basal, 1 mid, 2 apical."""
        return np.asarray((np.arange(len(self.slices)) + 0.5) * 3 // len(self.slices), np.intp)

    @cached_property
    def elongation(self) -> float:
        """A typical section's length over its width."""
        widths = self.outer_mm[:, : RAYS // 2] + self.outer_mm[:, RAYS // 2 :]
        return float(np.median(widths.max(1) / widths.min(1)))

    @property
    def tilt(self) -> float:
        """The tangent of the angle at which a round ventricle would give such sections."""
        return math.sqrt(self.elongation**2 - 1)

    @cached_property
    def at_valve(self) -> NDArray[np.bool_]:
        """The top tenth of the slices, at least one: they cut the annulus and the outflow tract."""
        return np.arange(len(self.slices)) < max(1, round(len(self.slices) / 10))

    @cached_property
    def insertions(self) -> tuple[float, float]:
        """Angles of the anterior and the inferior RV insertion, at mid-ventricle."""
        angles = _wrapped(ANGLES)
        rows = [row for row in self.touches_rv[self.thirds == 1] if row.sum() >= RAYS / 12]
        if not rows:
            return TYPICAL_INSERTION, -TYPICAL_INSERTION
        anterior, inferior = np.median([(angles[r].max(), angles[r].min()) for r in rows], axis=0)
        return float(anterior), float(inferior)

    def aha_segments(self, thirds: NDArray[np.intp], angles: Floats) -> NDArray[np.intp]:
        """AHA segment, counted from 0. The septum's middle lies halfway between the insertions."""
        turns = (angles - sum(self.insertions) / 2) / (2 * np.pi)
        sixth = (1 - np.floor(turns * 6)) % 6
        quarter = (1 - np.floor(turns * 4 + 0.5)) % 4
        return np.asarray(np.where(thirds < 2, 6 * thirds + sixth, 12 + quarter), np.intp)

    @cached_property
    def ray_segments(self) -> NDArray[np.intp]:
        """`[slice, ray]`: the AHA segment, or -1 at the valve and where the ring is open."""
        return np.where(
            self.closed & ~self.at_valve[:, None],
            self.aha_segments(self.thirds[:, None], ANGLES),
            -1,
        )

    def regions(self, angles: Floats) -> NDArray[np.intp]:
        """Septal, anterior, lateral or inferior: two lines through the insertions (Atehortúa)."""
        anterior, inferior = self.insertions
        septum = min(anterior - inferior, 5 * np.pi / 6)
        turned = (angles - (anterior + inferior - septum) / 2) % (2 * np.pi)
        return np.searchsorted([septum, np.pi, np.pi + septum], turned, side="right")

    def segment_thickness_mm(self) -> Floats:
        """Narrow slices near the tip cut the wall at a slant. They count only if no other does."""
        radii = self.inner_mm.mean(1)
        slanted = (self.thirds == 2) & (radii < SLANTED_RADIUS * radii.max())
        slanted[(self.thirds == 2).argmax()] = False
        segments = np.where(slanted[:, None], -1, self.ray_segments)
        return segment_means(self.thickness_mm, segments)

    def thickest(self) -> tuple[float, int]:
        """In mm, with its AHA segment.

        Over 30 degrees, as a caliper avoids a single trabecula; near the apex, over a segment.
        """
        smoothed = ndimage.uniform_filter1d(self.thickness_mm, RAYS // 12, mode="wrap")
        upper = (self.thirds < 2) & ~self.at_valve
        segments = [*self.aha_segments(self.thirds[upper, None], ANGLES).ravel(), *range(12, 16)]
        lengths_mm = np.nan_to_num([*smoothed[upper].ravel(), *self.segment_thickness_mm()[12:]])
        return float(lengths_mm.max()), int(segments[lengths_mm.argmax()])

    def thickest_mm(self) -> float:
        return self.thickest()[0]


def segment_means(values: Floats, segments: NDArray[np.intp], count: int = 16) -> Floats:
    """Mean of `[..., *segments.shape]` in each segment, as `[..., count]`; NaN if empty."""
    members = (segments.reshape(-1, 1) == np.arange(count)).astype(np.float64)
    sizes = members.sum(0)
    flat = values.reshape(*values.shape[: values.ndim - segments.ndim], -1)
    return np.asarray(flat @ members / np.where(sizes > 0, sizes, np.nan))


def trace_wall(
    labels: NDArray[np.uint8], spacing_mm: tuple[float, float], compass: Compass
) -> Wall:
    """A contour's radius is the length of ray inside it, which is finer than a pixel."""
    spacing = np.array(spacing_mm)
    (slices,) = ((labels == LV).sum((1, 2)) * spacing.prod() >= MIN_CAVITY_MM2).nonzero()
    directions = compass.directions(ANGLES)[:, None]
    centres, rv_angles = np.zeros((len(slices), 2)), np.zeros(len(slices))
    radii, touches = np.zeros((2, len(slices), RAYS)), np.zeros((len(slices), RAYS), bool)
    for row, image in enumerate(labels[slices]):
        centre = centres[row] = np.argwhere(image == LV).mean(0) * spacing

        def along(mask: NDArray[np.bool_], distances_mm: Floats, centre: Floats = centre) -> Floats:
            pixels = (centre + distances_mm[..., None] * directions) / spacing
            coordinates = np.moveaxis(pixels, -1, 0)
            return np.asarray(ndimage.map_coordinates(mask, coordinates, np.float64, order=1))

        reach = np.hypot(*(np.argwhere(image >= MYOCARDIUM) * spacing - centre).T).max()
        steps = np.arange(STEP_MM / 2, reach + spacing.max(), STEP_MM)
        for contour, mask in enumerate((image == LV, image >= MYOCARDIUM)):
            radii[contour, row] = along(mask, steps).sum(1) * STEP_MM
        if (image == RV).any():
            rv_angles[row] = compass.angles(np.argwhere(image == RV).mean(0) * spacing - centre)
            beyond = radii[1, row, :, None] + RV_CONTACT_MM
            touches[row] = along(image == RV, beyond).max(1) > 0.5
    inner, outer = ndimage.gaussian_filter1d(radii, 1.5, mode="wrap")
    return Wall(
        compass=compass,
        slices=slices,
        centres_mm=centres,
        inner_mm=inner,
        outer_mm=outer,
        rv_angles=rv_angles,
        touches_rv=touches,
    )
