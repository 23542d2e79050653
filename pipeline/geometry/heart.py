"""A cine with its labels: what every measurement starts from, whoever drew the labels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from pipeline.geometry.labels import areas, label_box
from pipeline.geometry.view import View
from pipeline.geometry.wall import Compass, Floats, Wall, trace_wall
from pipeline.types import LV, MYOCARDIUM, RV, Cine

FULL_CYCLE_PHASES = 8
"""With fewer phases than this, neighbouring phases say little about each other."""


def reversed_stack(cine: Cine) -> Cine:
    orientation = None if cine.orientation is None else cine.orientation * [[-1], [1], [1]]
    return replace(
        cine,
        pixels=cine.pixels[:, ::-1],
        slice_positions_mm=-cine.slice_positions_mm[::-1],
        orientation=orientation,
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class Heart:
    """Slices run from base to apex here, whichever way they ran in the input."""

    cine: Cine
    pixels: Tensor
    """The cine's pixels on the device, with air at zero."""
    labels: NDArray[np.uint8]
    base_first: bool
    """Of the input."""
    ed_phase: int
    es_phase: int
    view: View
    clockwise: bool | None
    """Whether the anterior wall follows the septum clockwise; `None` if that is unknown."""
    levels: NDArray[np.float32] | None = None
    """As in `Segmentation`, like `doubt`. Labels that a person drew have neither."""
    doubt: NDArray[np.float32] | None = None
    corrected: bool = False
    """A person has settled ED and ES, so the other phases no longer vouch for them."""

    @cached_property
    def areas_mm2(self) -> dict[int, Floats]:
        """`[phase, slice]` for each label."""
        inside = self.labels[:, :, *label_box(self.labels)]
        pixel_mm2 = self.cine.spacing_mm[0] * self.cine.spacing_mm[1]
        return {
            code: areas(inside, code).astype(np.float64) * pixel_mm2
            for code in (RV, MYOCARDIUM, LV)
        }

    def volume_ml(self, code: int) -> Floats:
        """The sum of discs in each phase. A slice stands for half the gap on either side."""
        return np.asarray(self.areas_mm2[code] @ np.gradient(self.cine.slice_positions_mm) / 1000)

    @cached_property
    def ed_wall(self) -> Wall:
        return self._wall(self.ed_phase)

    @cached_property
    def es_wall(self) -> Wall:
        return self._wall(self.es_phase)

    @property
    def phase_ms(self) -> float | None:
        times = self.cine.phase_times_ms
        return None if times is None else float(times[-1] - times[0]) / (len(times) - 1)

    def source_slice(self, index: int) -> int:
        """A slice's place in the input."""
        return index if self.base_first else self.labels.shape[1] - 1 - index

    def _wall(self, phase: int) -> Wall:
        compass = Compass(toward_rv=self.view.angle + np.pi, clockwise=self.clockwise is not False)
        return trace_wall(self.labels[phase], self.cine.spacing_mm, compass)
