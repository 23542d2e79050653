"""What was fitted on patients that the networks had not seen. It is stored with the weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from pipeline.geometry.wall import Floats

CALIBRATION = "calibration.json"
ACDC_READERS = "the ACDC data set"


@dataclass(frozen=True, kw_only=True)
class Linear:
    coefficients: Mapping[str, float]
    intercept: float

    def __call__(self, inputs: Mapping[str, Any]) -> Floats:
        terms = (weight * inputs[name] for name, weight in self.coefficients.items())
        return np.asarray(sum(terms, self.intercept), np.float64)


@dataclass(frozen=True, kw_only=True)
class OpenBase:
    """Reads from the top of a stack how many of the LV's slices may lie above it."""

    score: Linear
    scores: list[float]
    """Those at which 0, 1, 2 and 3 slices may be missing."""
    refused_from: float


@dataclass(frozen=True, kw_only=True)
class Spread:
    """The half width of one measurement's interval is the root of two squares."""

    contours: float
    """Times the measurement's own scale."""
    base: float
    """Times the deviation that a reader's choice of basal slices would make."""


UNCALIBRATED_SLICES = Linear(coefficients={"size": 12.0, "filling": -80.0}, intercept=-4.0)
"""For a segmenter that reads no valves: a chamber that it outlines is ventricle, unless it has
under a third of the usual area, or grows by a tenth while the ventricle empties."""
UNCALIBRATED_BASE = OpenBase(
    score=Linear(coefficients={"level": 1.0, "slenderness": -0.4}, intercept=0.2),
    scores=[0],
    refused_from=0,
)
"""An LV that is as long as it is wide is refused if a fifth of it seems to lie above the stack."""


@dataclass(frozen=True, kw_only=True)
class Calibration:
    slices: Mapping[str, Linear] = field(
        default_factory=lambda: dict.fromkeys(("lv", "rv"), UNCALIBRATED_SLICES)
    )
    """For each ventricle, the log-odds that a reader counts a slice."""
    open_base: OpenBase = UNCALIBRATED_BASE
    spreads: Mapping[str, Spread] = field(default_factory=dict)
    """By measurement. Without one, it has no interval."""
    segment_margins: Mapping[str, float] = field(default_factory=dict)
    """By segmental measurement, the error that nine in ten segments stay under."""
    spacing_mm: float = 0
    """The widest slice spacing that the spreads were fitted on."""
    tilt: float = 0
    """The `Wall.tilt` that nine of ten patients stay under."""
    patients: int = 0
    readers: str = ACDC_READERS
    """Whose contours it was fitted on. A report says "against the readers of", and then this."""

    @classmethod
    def from_json(cls, text: bytes) -> Calibration:
        return TypeAdapter(cls).validate_json(text)
