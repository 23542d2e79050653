"""A synthetic beating heart whose volumes, wall and motion are known from its geometry.

The LV is a cut ellipsoid. Its wall keeps its area as it contracts: a point at radius `r` moves to
`sqrt(r^2 - (1 - s^2) R^2)`, where `R` is the cavity's radius and `s` the share of it that is left.
No shipped network has seen a phantom. It checks geometry, and says nothing about accuracy.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from pipeline.types import LV, MYOCARDIUM, RV, Cine, Exam, Subject

Image = NDArray[np.float32]
BLOOD, MUSCLE, FAT, LIVER, LUNG = 620.0, 150.0, 700.0, 210.0, 22.0
END_SYSTOLE = 0.4
"""As a share of the cycle."""
WIDEST_MM = 18.0
"""Depth below the valve plane at which the LV is widest."""
TRABECULAE_MM = 1.2
"""Ridges of muscle line the cavity and count as part of it, as they do in experts' contours."""
RIM_MM = 0.8
"""The dark line that balanced SSFP draws just outside the muscle, where it meets fat."""
SUBSLICES = (-0.25, 0.25)

ORIENTATION = np.array([[2, -2, -1], [-1 / 2**0.5, 1 / 2**0.5, -(8**0.5)], [4.5**0.5, 4.5**0.5, 0]])
"""Three times the patient directions of the slice, row and column axes: seen from the apex."""


def _fill(inside_mm: Image, pixel_mm: float) -> Image:
    """Share of a pixel that a shape covers, from how far inside the shape its centre is."""
    return np.clip(inside_mm / pixel_mm + 0.5, 0, 1)


def _paint(image: Image, share: Image, value: ArrayLike) -> Image:
    return np.asarray(image + share * (np.asarray(value, np.float32) - image), np.float32)


@dataclass(frozen=True, kw_only=True)
class Phantom:
    """Slices run from above the base to past the apex. The RV is left, the anterior wall up."""

    phases: int = 20
    slices: int = 10
    size: int = 192
    pixel_mm: float = 1.5
    slice_spacing_mm: float = 10.0
    radius_mm: float = 26.0
    length_mm: float = 80.0
    wall_mm: float = 8.5
    contraction: float = 0.58
    """The LV's ejection fraction, unless part of the wall is still."""
    still_angle: float | None = None
    """Middle of a still sixth of the wall: degrees from the septum toward the anterior wall."""
    heart_rate_bpm: float = 66.0
    noise: float = 9.0
    seed: int = 0

    @property
    def depths_mm(self) -> NDArray[np.float64]:
        """Of each slice below the valve plane; the first lies in the atria."""
        return (np.arange(self.slices) - 0.5) * self.slice_spacing_mm

    @property
    def es_phase(self) -> int:
        return max(1, round(END_SYSTOLE * self.phases))

    @property
    def centre_mm(self) -> tuple[float, float]:
        middle = (self.size - 1) * self.pixel_mm / 2
        return middle - 4, middle + 14

    def emptying(self, phase: int) -> float:
        """0 at ED and 1 at ES: ejection, rapid filling, then the atrial kick."""
        if phase <= self.es_phase:
            return math.sin(math.pi / 2 * phase / self.es_phase) ** 2
        diastole = (phase - self.es_phase) / (self.phases - self.es_phase)
        early = math.cos(math.pi / 2 * min(diastole / 0.6, 1)) ** 2
        late = math.cos(math.pi / 2 * max(diastole - 0.6, 0) / 0.4) ** 2
        return 0.75 * early + 0.25 * late

    def cavity_radius_mm(self, depth_mm: float, *, grown_mm: float = 0) -> float:
        along = (depth_mm - WIDEST_MM) / (self.length_mm - WIDEST_MM + grown_mm)
        return (self.radius_mm + grown_mm) * math.sqrt(max(1 - along**2, 0))

    def outer_radius_mm(self, depth_mm: float) -> float:
        cavity = self.cavity_radius_mm(depth_mm)
        cap = self.cavity_radius_mm(depth_mm, grown_mm=self.wall_mm)
        return cavity + self.wall_mm if cavity else 0.6 * cap

    def emptied_share(self, phase: int, angles: Image) -> Image:
        """`1 - s^2` at each angle, in radians from the septum toward the anterior wall."""
        share = np.full_like(angles, self.contraction * self.emptying(phase))
        if self.still_angle is None:
            return share
        away = np.arccos(np.cos(angles - math.radians(self.still_angle)).clip(-1, 1))
        moving = np.sin(np.pi / 2 * np.clip((np.degrees(away) - 20) / 45, 0, 1)) ** 2
        return np.asarray(share * moving, np.float32)

    def lv_volume_ml(self, phase: int) -> float:
        semi_axis = self.length_mm - WIDEST_MM
        length = 2 / 3 * semi_axis + WIDEST_MM - WIDEST_MM**3 / (3 * semi_axis**2)
        angles = np.linspace(-np.pi, np.pi, 360, endpoint=False, dtype=np.float32)
        left = 1 - float(self.emptied_share(phase, angles).mean())
        return math.pi * self.radius_mm**2 * length * left / 1000

    @property
    def edv_ml(self) -> float:
        return self.lv_volume_ml(0)

    @property
    def ef_percent(self) -> float:
        return 100 * (1 - self.lv_volume_ml(self.es_phase) / self.edv_ml)

    def moved_radius_mm(self, radius_mm: float, depth_mm: float, phase: int) -> float:
        """Where a point of a normally moving wall has gone."""
        emptied = self.contraction * self.emptying(phase) * self.cavity_radius_mm(depth_mm) ** 2
        return math.sqrt(radius_mm**2 - emptied)

    def exam(self, subject: Subject | None = None) -> Exam:
        subject = subject or Subject(heart_rate_bpm=self.heart_rate_bpm)
        return Exam(short_axis=self.cine(), subject=subject)

    def cine(self) -> Cine:
        rng = np.random.default_rng(self.seed)
        y, x, box = self._grid()
        pixels = np.empty((self.phases, self.slices, self.size, self.size), np.float32)
        for index, depth in enumerate(self.depths_mm.tolist()):
            chest = self._chest(y, x, depth, rng)
            texture = ndimage.gaussian_filter(rng.standard_normal(x[box].shape, np.float32), 2.5)
            pixels[:, index] = chest
            for phase in range(self.phases):
                planes = [
                    self._heart(y[box], x[box], depth + part * self.slice_spacing_mm, phase)
                    for part in SUBSLICES
                ]
                heart = sum(self._drawn(chest[box], shapes) for shapes in planes) / len(planes)
                pixels[phase, index][box] = heart * (1 + 0.25 * texture)
        pixels = ndimage.gaussian_filter(pixels, (0, 0, 0.5, 0.5), truncate=2)
        pixels += rng.standard_normal(pixels.shape, np.float32) * self.noise
        return Cine(
            pixels=np.abs(pixels, out=pixels).round(out=pixels),
            spacing_mm=(self.pixel_mm, self.pixel_mm),
            slice_positions_mm=self.depths_mm,
            phase_times_ms=np.arange(self.phases) * 60_000 / self.heart_rate_bpm / self.phases,
            orientation=ORIENTATION / 3,
        )

    def labels(self, phase: int) -> NDArray[np.uint8]:
        y, x, box = self._grid()
        labels = np.zeros((self.slices, self.size, self.size), np.uint8)
        for index, depth in enumerate(self.depths_mm.tolist()):
            shapes = self._heart(y[box], x[box], depth, phase)
            for name, code in (("rv", RV), ("wall", MYOCARDIUM), ("cavity", LV)):
                if name in shapes:
                    labels[index][box][shapes[name] > 0] = code
        return labels

    def _grid(self) -> tuple[Image, Image, tuple[slice, slice]]:
        """Coordinates from the LV's axis, and the box outside which nothing moves."""
        axis = np.arange(self.size, dtype=np.float32) * self.pixel_mm
        rows, columns = (axis - centre for centre in self.centre_mm)
        reach = self.radius_mm + self.wall_mm
        top, bottom = np.searchsorted(rows, [-reach - 30, reach + 30])
        left, right = np.searchsorted(columns, [-reach - 52, reach + 12])
        y, x = np.meshgrid(rows, columns, indexing="ij")
        return y, x, (slice(top, bottom), slice(left, right))

    def _chest(self, y: Image, x: Image, depth_mm: float, rng: np.random.Generator) -> Image:
        def ellipse(row: float, column: float, height: float, width: float) -> Image:
            distance = np.hypot((y - row) / height, (x - column) / width)
            return _fill((1 - distance) * min(height, width), self.pixel_mm)

        def mottle(sigma_mm: float) -> Image:
            field = rng.standard_normal(x.shape, np.float32)
            field = ndimage.gaussian_filter(field, sigma_mm / self.pixel_mm)
            return np.asarray(field / field.std())

        reach = self.radius_mm + self.wall_mm
        image = np.zeros_like(x)
        for inset, value in ((0, FAT), (9, MUSCLE), (20, 0.6 * FAT), (23, MUSCLE), (28, LUNG)):
            image = _paint(image, ellipse(25, 15, 150 - inset, reach + 96 - inset), value)
        vessels = np.clip(mottle(1.8) - 2.1, 0, 0.6) * ellipse(-10, 35, 85, 70)
        image = _paint(image, vessels, BLOOD)
        rise = reach + 6 - 0.12 * max(depth_mm, 0)
        image = _paint(image, ellipse(rise + 54, -5, 55, 85), LIVER * (1 + 0.08 * mottle(3)))
        image = _paint(image, ellipse(rise + 40, 45, 22, 27), 420 * (1 + 0.2 * mottle(4)))
        return np.asarray(image * np.exp(-x / 500), np.float32)

    def _heart(self, y: Image, x: Image, depth_mm: float, phase: int) -> dict[str, Image]:
        """How far inside each shape every point lies, in mm."""

        def disc(row: float, column: float, radius: float) -> Image:
            return np.asarray(radius - np.hypot(y - row, x - column))

        emptying, scale = self.emptying(phase), self.radius_mm / 26
        if depth_mm < 0:
            filled = scale * (1 + 0.12 * emptying)
            pools = [
                disc(10 * scale, 8 * scale, 19 * filled),
                disc(20 * scale, 22 * scale, 11 * filled),
                disc(-8 * scale, -22 * scale, 13 * scale),
                disc(-34 * scale, -16 * scale, 10 * scale),
                disc(24 * scale, -38 * scale, 20 * filled),
            ]
            blood = np.maximum.reduce(pools)
            return {"fat": blood + 5, "rv_wall": blood + 2, "atria": blood}
        cavity, outer = self.cavity_radius_mm(depth_mm), self.outer_radius_mm(depth_mm)
        radius, angles = np.hypot(y, x), np.arctan2(-y, -x)
        emptied = self.emptied_share(phase, angles)
        wall = np.sqrt(outer**2 - emptied * cavity**2) - radius
        if not cavity:
            return {"wall": wall} if outer else {}
        shapes = {"fat": wall + 3.5 + np.sin(2 * angles), "rim": wall + RIM_MM, "wall": wall}
        endocardium = cavity * np.sqrt(1 - emptied)
        shapes["cavity"] = endocardium - radius
        ridges = np.sin(11 * angles + depth_mm / 9) * np.sin(4 * angles + 1)
        shapes["blood"] = (
            shapes["cavity"] - TRABECULAE_MM * (1 + 0.9 * ridges) * cavity / endocardium
        )
        if 0.25 < depth_mm / self.length_mm < 0.7:
            out = 0.72 * float(endocardium.mean())
            papillary = disc(-0.6 * out, 0.8 * out, 3.4), disc(0.85 * out, 0.52 * out, 3.0)
            shapes["papillary"] = np.maximum(*papillary)
        taper = 1 - (depth_mm / (0.9 * self.length_mm)) ** 2
        if taper > 0:
            squeeze = 1 - 0.62 * self.contraction * emptying
            height = (outer + 5) * (0.55 + 0.5 * taper) * (0.4 + 0.6 * squeeze)
            width = (0.45 * outer + 31 * scale * taper**0.7) * squeeze
            across = x + 0.55 * outer + 0.12 * y
            rv = (1 - np.hypot((y - 3) / height, across / width)) * min(height, width)
            rv = np.minimum(rv, -x - 0.3 * outer)
            shapes |= {"fat": np.maximum(shapes["fat"], rv + 5), "rv_wall": rv + 2.2, "rv": rv}
        return shapes

    def _drawn(self, chest: Image, shapes: dict[str, Image]) -> Image:
        image = chest
        for name, value in (
            ("fat", 0.6 * FAT),
            ("rv_wall", MUSCLE),
            ("rv", 0.95 * BLOOD),
            ("atria", 0.9 * BLOOD),
            ("rim", 0.6 * MUSCLE),
            ("wall", MUSCLE),
            ("cavity", 0.45 * BLOOD),
            ("blood", BLOOD),
            ("papillary", 1.3 * MUSCLE),
        ):
            if name in shapes:
                image = _paint(image, _fill(shapes[name], self.pixel_mm), value)
        return image
