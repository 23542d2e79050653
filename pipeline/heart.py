"""A cine with its labels: what every measurement starts from, whoever drew the labels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from pipeline.anatomy import areas
from pipeline.types import LV, MYOCARDIUM, RV, Cine
from pipeline.view import Framing, View
from pipeline.wall import Compass, Floats, Wall, trace_wall


def reversed_stack(cine: Cine) -> Cine:
    orientation = None if cine.orientation is None else cine.orientation * [[-1], [1], [1]]
    return replace(
        cine,
        pixels=cine.pixels[:, ::-1],
        slice_positions_mm=-cine.slice_positions_mm[::-1],
        orientation=orientation,
    )


def label_box(labels: NDArray[np.uint8], margin: int = 0) -> tuple[slice, slice]:
    """Rows and columns that hold every label. There must be one."""
    covered = labels.reshape(-1, *labels.shape[-2:]).max(0) > 0
    rows, columns = (
        slice(max(part.start - margin, 0), part.stop + margin)
        for part in ndimage.find_objects(covered.view(np.uint8))[0]
    )
    return rows, columns


def frame_labels(
    labels: NDArray[np.uint8], spacing_mm: tuple[float, float], framing: Framing
) -> View:
    """The view of the heart in a few phases of labels."""
    lv, rv = (
        torch.from_numpy(np.argwhere(mask)[:, -2:] * spacing_mm).float()
        for mask in (labels >= MYOCARDIUM, labels == RV)
    )
    return framing.view(lv, rv)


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

    def _wall(self, phase: int) -> Wall:
        compass = Compass(toward_rv=self.view.angle + np.pi, clockwise=self.clockwise is not False)
        return trace_wall(self.labels[phase], self.cine.spacing_mm, compass)
