"""The values that travel between packages. Free of torch, and quick to import."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

RV, MYOCARDIUM, LV = 1, 2, 3
"""Label values, as in ACDC. Papillary muscles belong to the cavities."""

MAX_SIDE = 1024
MAX_SLICES = 64
MAX_PHASES = 128
MAX_VOXELS = 250_000_000
PIXEL_RANGE_MM = (0.2, 4.0)
MAX_FIELD_MM = 1000.0
MIN_SLICES = 5
SLICE_SPACING_RANGE_MM = (1.0, 25.0)


class Refusal(Exception):
    """This input cannot be measured, so trying again is of no use.

    The message names the cause and the remedy, and never the patient.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


@dataclass(frozen=True)
class Flag:
    """Something the reader should know, such as why a value is missing."""

    code: str
    message: str


def check_size(shape: tuple[int, int, int, int], spacing_mm: tuple[float, float]) -> None:
    """Refuse a `[phase, slice, row, column]` grid from its header, before pixels are decoded."""
    phases, slices, rows, columns = shape
    for count, limit, what in (
        (max(rows, columns), MAX_SIDE, "pixels along one side"),
        (slices, MAX_SLICES, "slices"),
        (phases, MAX_PHASES, "phases"),
        (math.prod(shape), MAX_VOXELS, "pixels in all"),
    ):
        if count > limit:
            raise Refusal(
                "too_large",
                f"The cine has {count:,} {what}; the limit is {limit:,}. "
                "Send a smaller reconstruction.",
            )
    finest, coarsest = PIXEL_RANGE_MM
    sides_mm = rows * spacing_mm[0], columns * spacing_mm[1]
    if not all(finest <= s <= coarsest for s in spacing_mm) or max(sides_mm) > MAX_FIELD_MM:
        raise Refusal(
            "bad_geometry",
            f"The images are {rows} x {columns} pixels of {spacing_mm[0]:.3g} x "
            f"{spacing_mm[1]:.3g} mm; pixels must measure {finest} to {coarsest} mm, and images "
            f"at most {MAX_FIELD_MM:.0f} mm. Send the series with its original headers.",
        )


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
    pixels: NDArray[np.float32]
    """`[phase, slice, row, column]`. Either end of the stack may be the base."""
    spacing_mm: tuple[float, float]
    """Between rows, and between columns."""
    slice_positions_mm: NDArray[np.float64]
    """Increasing distances along the slice normal."""
    phase_times_ms: NDArray[np.float64] | None = None
    orientation: NDArray[np.float64] | None = None
    """Patient directions (left, posterior, superior) of the slice, row and column axes."""
    subject: Subject = Subject()
    flags: tuple[Flag, ...] = ()
    """What the reader of the files noticed."""

    @property
    def slice_spacing_mm(self) -> float:
        return float(median(self.slice_positions_mm[1:] - self.slice_positions_mm[:-1]))


@dataclass(frozen=True, kw_only=True)
class Term:
    feature: str
    value: float
    coefficient: float
    contribution: float
    """`coefficient x value`: its part of the step's log-odds."""
    push: float
    """The same, counted from the mean training patient: its sign is the way it pushed."""


@dataclass(frozen=True, kw_only=True)
class Step:
    label: str
    terms: tuple[Term, ...]
    intercept: float
    probability: float
    matched: bool


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """A suggested pattern, not a finding. Without a label, a flag says why."""

    label: str | None = None
    steps: tuple[Step, ...] = ()
    runner_up: str | None = None
    """Set only when the call was close."""
    indexed: bool = False


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A measurement past a published threshold, whatever the cascade suggests."""

    code: str
    message: str
    source: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Analysis:
    labels: NDArray[np.uint8]
    """`[phase, slice, row, column]` on the cine's grid, including labels that failed a check."""
    trusted_labels: tuple[int, ...]
    """The structures whose contours passed the quality checks."""
    ed_phase: int
    es_phase: int
    base_first: bool
    clockwise: bool | None
    """Whether the anterior wall follows the septum clockwise in the images, if that is known."""
    values: Mapping[str, float | None]
    """One for each key of `pipeline.measurements.MEASUREMENTS`, rounded as it says."""
    segments: Mapping[str, tuple[float | None, ...]]
    """For each key of `SEGMENTAL`, the 16 AHA segments."""
    curves: Mapping[str, NDArray[np.float64]]
    """Series whose last axis is the phase."""
    wall_paths: Mapping[int, NDArray[np.float32]]
    """By slice, `[phase, point, 2]`: the pixels that the flow carries mid-wall points to."""
    features: Mapping[str, float | None]
    saliency: NDArray[np.float32] | None
    """`[2, slice, row, column]` at ED and ES; zero outside the heart's box."""
    diagnosis: Diagnosis
    findings: tuple[Finding, ...]
    flags: tuple[Flag, ...]
    provenance: Mapping[str, str]
    """Which models ran, on which device, at which precision."""
    timings_s: Mapping[str, float] = field(default_factory=dict)
