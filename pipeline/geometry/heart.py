"""A cine with its labels: what every measurement starts from, whoever drew the labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from pipeline.geometry.labels import areas_mm2, label_box
from pipeline.geometry.valve import Valve
from pipeline.geometry.view import View
from pipeline.geometry.wall import Compass, Floats, Wall, trace_wall
from pipeline.types import Cine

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


class SliceReadings(NamedTuple):
    """What the segmenter reads off each image, as `[phase, slice]`; NaN where it reads nothing."""

    levels: NDArray[np.float32]
    """Where along the LV the image seems to lie, from 0 at the base to 1."""
    clockwise: NDArray[np.float32]
    """Log-odds that the anterior wall follows the septum clockwise, as the view is displayed."""
    doubt: NDArray[np.float32]
    """Mean probability, inside the LV, that a pixel has the wrong label."""
    below_tricuspid: NDArray[np.float32]
    """Log-odds that the slice is the RV's."""
    below_mitral: NDArray[np.float32]
    depths_mm: NDArray[np.float32]
    """Below the top of the LV."""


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
    rv_phases: tuple[int, int]
    """The RV's own ED and ES."""
    closed: bool
    """Whether the first phase follows the last."""
    cut_ml: Mapping[int, Floats] = field(default_factory=dict)
    """By label and phase: what a valve plane adds to the labelled voxels, or takes from them."""
    above_valves: NDArray[np.uint8] | None = None
    """Like `labels`: the outlines that the valve planes leave out."""
    planes_mm: Mapping[str, Floats] = field(default_factory=dict)
    """By ventricle and phase: the valve plane, from the middle of the first slice."""
    valves: Mapping[str, Valve] = field(default_factory=dict)
    """By ventricle. Labels that a person drew have none, and no `readings`."""
    readings: SliceReadings | None = None
    corrected: bool = False
    """A person has changed the contours, a plane, or ED or ES."""

    @cached_property
    def areas_mm2(self) -> dict[int, Floats]:
        """`[phase, slice]` for each label."""
        return areas_mm2(self.labels[:, :, *label_box(self.labels)], self.cine.spacing_mm)

    def volume_ml(self, code: int) -> Floats:
        """The sum of discs in each phase, up to the valve plane."""
        discs = self.areas_mm2[code] @ np.gradient(self.cine.slice_positions_mm) / 1000
        return np.asarray(discs + self.cut_ml.get(code, 0))

    def extremes(self, side: str) -> tuple[int, int]:
        """A ventricle's ED and ES."""
        return self.rv_phases if side == "rv" else (self.ed_phase, self.es_phase)

    @cached_property
    def ed_wall(self) -> Wall:
        return self._wall(self.ed_phase)

    @cached_property
    def es_wall(self) -> Wall:
        return self._wall(self.es_phase)

    @property
    def lv_length_mm(self) -> float:
        """Of the slices that show its cavity at ED."""
        return float(np.gradient(self.cine.slice_positions_mm)[self.ed_wall.slices].sum())

    @property
    def slenderness(self) -> float:
        """The LV's length over its width."""
        return float(self.lv_length_mm / (2 * self.ed_wall.outer_mm.mean(1).max()))

    def wall_segments(self) -> dict[str, Floats]:
        ed_mm, es_mm = self.ed_wall.segment_thickness_mm(), self.es_wall.segment_thickness_mm()
        return {"thickness_mm": ed_mm, "thickening_percent": 100 * (es_mm / ed_mm - 1)}

    def source_slice(self, index: int) -> int:
        """A slice's place in the input."""
        return index if self.base_first else self.labels.shape[1] - 1 - index

    def _wall(self, phase: int) -> Wall:
        compass = Compass(toward_rv=self.view.angle + np.pi, clockwise=self.clockwise is not False)
        return trace_wall(self.labels[phase], self.cine.spacing_mm, compass)
