"""What goes in: the cines of one examination, and what is known of the patient."""

import math
from dataclasses import dataclass, replace
from statistics import median
from typing import TYPE_CHECKING

from pipeline.types.result import Flag

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True)
class Subject:
    """What is known of the patient. `None` is unknown: nothing is ever assumed."""

    height_cm: float | None = None
    weight_kg: float | None = None
    age_years: float | None = None
    sex: str | None = None
    heart_rate_bpm: float | None = None

    @property
    def body_surface_m2(self) -> float | None:
        """Mosteller's formula, or `None` unless height and weight could be a person's."""
        height, weight = self.height_cm, self.weight_kg
        if height is None or weight is None or not (45 <= height <= 230 and 2 <= weight <= 300):
            return None
        is_child = self.age_years is not None and self.age_years < 18
        if height < 120 and not is_child:
            return None
        if not 11 <= weight / (height / 100) ** 2 <= 70:
            return None
        return math.sqrt(height * weight) / 60


@dataclass(frozen=True, kw_only=True, eq=False)
class Cine:
    """A stack of parallel slices, through the cardiac cycle."""

    pixels: NDArray[np.float32]
    """`[phase, slice, row, column]`. Either end of the stack may be the base."""
    spacing_mm: tuple[float, float]
    """Between rows, and between columns."""
    slice_positions_mm: NDArray[np.float64]
    """Increasing distances along the slice normal."""
    phase_times_ms: NDArray[np.float64] | None = None
    cycle_ms: float | None = None
    """The beat that the phases sample, by the headers. They may stop short of its end."""
    orientation: NDArray[np.float64] | None = None
    """Patient directions (left, posterior, superior) of the slice, row and column axes."""
    origin_mm: NDArray[np.float64] | None = None
    """Where in the patient the first pixel lies at slice position 0."""

    def sliced(self, kept: slice) -> Cine:
        positions_mm = self.slice_positions_mm[kept]
        return replace(self, pixels=self.pixels[:, kept], slice_positions_mm=positions_mm)

    @property
    def phase_ms(self) -> float | None:
        times = self.phase_times_ms
        return None if times is None else float(times[-1] - times[0]) / (len(times) - 1)

    @property
    def slice_spacing_mm(self) -> float:
        return float(median(self.slice_positions_mm[1:] - self.slice_positions_mm[:-1]))


@dataclass(frozen=True, kw_only=True, eq=False)
class LongAxisCine:
    """One slice along the heart, through the cardiac cycle. Nothing is measured on it."""

    pixels: NDArray[np.float32]
    """`[phase, row, column]`."""
    origin_mm: NDArray[np.float64]
    """Where in the patient the first pixel lies."""
    steps_mm: NDArray[np.float64]
    """`[2, 3]`: the move in the patient from one row, and from one column, to the next."""
    phase_times_ms: NDArray[np.float64] | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Exam:
    short_axis: Cine
    long_axis: tuple[LongAxisCine, ...] = ()
    subject: Subject = Subject()
    flags: tuple[Flag, ...] = ()
    """What the reader of the files noticed."""

    @property
    def right_sided(self) -> bool:
        return any(flag.code == "right_sided_heart" for flag in self.flags)
