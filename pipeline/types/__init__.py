"""The frozen values that travel between packages. Free of torch, and quick to import."""

from pipeline.types.analysis import LV, MYOCARDIUM, RV, Analysis
from pipeline.types.exam import Cine, Exam, LongAxisCine, Subject
from pipeline.types.limits import (
    MAX_PHASES,
    MAX_SLICES,
    MIN_SLICES,
    SLICE_SPACING_RANGE_MM,
    Refusal,
    check_size,
)
from pipeline.types.result import (
    Analysed,
    Diagnosis,
    Finding,
    Flag,
    Interval,
    KeySlice,
    Layout,
    Numbers,
    Refused,
    Result,
    SeriesNote,
    Step,
    Term,
    VentricleBase,
)

__all__ = [
    "LV",
    "MAX_PHASES",
    "MAX_SLICES",
    "MIN_SLICES",
    "MYOCARDIUM",
    "RV",
    "SLICE_SPACING_RANGE_MM",
    "Analysed",
    "Analysis",
    "Cine",
    "Diagnosis",
    "Exam",
    "Finding",
    "Flag",
    "Interval",
    "KeySlice",
    "Layout",
    "LongAxisCine",
    "Numbers",
    "Refusal",
    "Refused",
    "Result",
    "SeriesNote",
    "Step",
    "Subject",
    "Term",
    "VentricleBase",
    "check_size",
]
