"""What a reader should know about values that are given all the same."""

from collections.abc import Collection, Iterable

from pipeline.geometry.heart import FULL_CYCLE_PHASES, Heart
from pipeline.networks.calibration import Calibration
from pipeline.networks.inputs import CONTEXT_MM
from pipeline.quality.open_base import unseen_mm
from pipeline.types import Flag, Subject

OBLIQUE_ELONGATION = 1.3
"""As a round ventricle gives when it is cut at 40 degrees."""
OPEN_BASE = Flag(
    "base_may_be_missing",
    "The LV may go on above the first slice, so the volumes and the mass may be too low. Check "
    "the base on a long-axis cine, and send the slices above if there are any.",
)


def caveats(
    heart: Heart, subject: Subject, calibration: Calibration, earlier: Collection[Flag]
) -> Iterable[Flag]:
    """`earlier` are the flags of the result that this one corrects."""
    if OPEN_BASE in earlier or unseen_mm(heart, calibration.open_base) >= CONTEXT_MM:
        yield OPEN_BASE
    if not calibration.spreads:
        message = "This model has no calibration, so no value has an interval. Train it again."
        yield Flag("no_intervals", message)
    if heart.ed_wall.elongation > OBLIQUE_ELONGATION:
        message = (
            "The LV's sections are oval: it is flattened, or the stack is oblique. Check that the "
            "basal contours take in no atrium."
        )
        yield Flag("oval_sections", message)
    if not heart.closed:
        message = (
            "The cine stops short of the end of the beat, as with prospective gating, so there is "
            "no filling rate."
        )
        yield Flag("open_cycle", message)
    if len(heart.labels) < FULL_CYCLE_PHASES:
        message = (
            f"There are only {len(heart.labels)} phases. The values hold only if they include "
            "end-diastole and end-systole."
        )
        yield Flag("few_phases", message)
    if heart.cine.phase_ms is None or subject.heart_rate_bpm is None:
        message = "The input has no trigger times or no heart rate, so what needs them is null."
        yield Flag("no_timing", message)
