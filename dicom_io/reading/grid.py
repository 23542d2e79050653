"""One pixel grid for a stack, the same however its slices were flipped, turned or cropped."""

from collections import Counter
from dataclasses import dataclass
from itertools import product
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from dicom_io.reading.frames import Frame, Plane

Floats = NDArray[np.float64]
Pixel = TypeVar("Pixel", bound=np.generic)

USUAL_AXES = np.array([[0.03, 0.31, -0.95], [0.68, 0.71, 0.17]])
"""Rows run toward the feet, and columns toward the patient's left and back."""
EXACT = 0.004


@dataclass(frozen=True, eq=False)
class Grid:
    origin_mm: Floats
    steps_mm: Floats
    """`[2, 3]`: the move in the patient from one row, and from one column, to the next."""
    shape: tuple[int, int]

    @classmethod
    def of(cls, plane: Plane, position_mm: tuple[float, ...] | Floats) -> Grid:
        return cls(np.array(position_mm), plane.axes * np.c_[list(plane.spacing_mm)], plane.shape)

    @property
    def spacing_mm(self) -> tuple[float, float]:
        row_mm, column_mm = np.linalg.norm(self.steps_mm, axis=1).round(9).tolist()
        return row_mm, column_mm

    def turned(self, transposed: bool, flips: tuple[bool, ...]) -> Grid:
        flipped = np.array(flips)
        origin = self.origin_mm + (flipped * (np.array(self.shape) - 1)) @ self.steps_mm
        steps = self.steps_mm * np.c_[1 - 2 * flipped]
        if transposed:
            return Grid(origin, steps[::-1], self.shape[::-1])
        return Grid(origin, steps, self.shape)

    def take(self, images: NDArray[Pixel], source: Grid, *, smooth: bool) -> NDArray[Pixel]:
        """`[image, row, column]` of a parallel grid on this one, filled out with their minimum.

        Flips, quarter turns and shifts copy pixels exactly; a shift is rounded to whole pixels.
        """
        to_source = np.linalg.pinv(source.steps_mm)
        matrix = self.steps_mm @ to_source
        offset = (self.origin_mm - source.origin_mm) @ to_source
        turn = matrix.round()
        if np.abs(matrix - turn).max() > EXACT or np.abs(turn).sum() != 2:
            return np.stack(
                [
                    ndimage.affine_transform(
                        image, matrix.T, offset, self.shape, order=int(smooth), cval=image.min()
                    )
                    for image in images
                ]
            )
        offset = (offset + (np.array(self.shape) - 1) / 2 @ (matrix - turn)).round()
        if turn[0, 0] == 0:
            images, turn, offset = images.swapaxes(1, 2), turn[:, ::-1], offset[::-1]
        parts = [
            _overlap(
                int(offset[axis]), int(turn[axis, axis]), self.shape[axis], images.shape[axis + 1]
            )
            for axis in (0, 1)
        ]
        (rows, source_rows), (columns, source_columns) = parts
        kept = images[:, source_rows, source_columns]
        if kept.shape[1:] == self.shape:
            return kept
        placed = np.full((len(images), *self.shape), images.min(), images.dtype)
        placed[:, rows, columns] = kept
        return placed


def _overlap(start: int, step: int, length: int, source_length: int) -> tuple[slice, slice]:
    """Along one axis, the pixels that the source covers, and which of its pixels those are."""
    index = start + step * np.arange(length)
    (inside,) = ((index >= 0) & (index < source_length)).nonzero()
    if not len(inside):
        return slice(0, 0), slice(0, 0)
    stop = index[inside[-1]] + step
    return slice(inside[0], inside[-1] + 1), slice(
        index[inside[0]], stop if stop >= 0 else None, step
    )


def typical_frame(frames: list[Frame]) -> Frame:
    """One that has the stack's most usual grid, and lies in the middle of those in plane."""

    def kind(frame: Frame) -> tuple[float, ...]:
        plane = frame.plane
        return *plane.shape, *np.round(plane.spacing_mm, 2), *np.round(plane.cosines, 1)

    usual = Counter(map(kind, frames)).most_common(1)[0][0]
    alike = [frame for frame in frames if kind(frame) == usual]
    places = np.array([frame.position_mm for frame in alike]) @ alike[0].plane.axes.T
    return alike[int(np.abs(places - np.median(places, axis=0)).sum(1).round(1).argmin())]


def upright_grid(frame: Frame, toward_apex: Floats, mirror: Floats) -> Grid:
    """The frame's grid as it is read: seen from the apex, with the feet down.

    `mirror` multiplies patient directions, so that a right-sided heart is seen as a usual one.
    """

    def axes(grid: Grid) -> Floats:
        return np.asarray(grid.steps_mm / np.c_[list(grid.spacing_mm)] * mirror)

    own = Grid.of(frame.plane, frame.position_mm)
    options = [own.turned(t, (r, c)) for t, r, c in product((False, True), repeat=3)]
    from_apex = [g for g in options if np.cross(*axes(g)) @ (toward_apex * mirror) > 0]
    return max(from_apex, key=lambda grid: (axes(grid) * USUAL_AXES).sum())
