"""Carries a model's calibration through fine-tuning on contours that may be its own.

A reviewer leaves most of the machine's contours as they are, so their agreement with the machine
says little. They may widen an interval, and never narrow it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from pipeline.data.acdc import Patient
from pipeline.geometry.heart import Heart
from pipeline.networks.calibration import Calibration, Spread
from pipeline.quality.intervals import Doubt
from pipeline.training.calibrate import MIN_PATIENTS, least_spread, segment_margins, trusted_doubts


@dataclass(frozen=True, kw_only=True)
class Retrained:
    """A patient as one fold sees them after fine-tuning, and its doubts before."""

    patient: Patient
    heart: Heart
    doubts: Mapping[str, Doubt]
    doubts_before: Mapping[str, Doubt]


def retrained(patient: Patient, before: Heart, after: Heart, start: Calibration) -> Retrained:
    return Retrained(
        patient=patient,
        heart=after,
        doubts=trusted_doubts(after, start),
        doubts_before=trusted_doubts(before, start),
    )


def as_wide(spread: Spread, before: Sequence[Doubt], after: Sequence[Doubt]) -> Spread:
    """Networks that learn their own basal slices grow surer of them. This makes up for that."""

    def width(doubts: Sequence[Doubt], contours: float) -> float:
        intervals = [doubt.interval(replace(spread, contours=contours)) for doubt in doubts]
        return float(np.diff(intervals).sum())

    floor = width(before, spread.contours)
    if width(after, spread.contours) >= floor:
        return spread
    enough = floor / sum(doubt.scale for doubt in after)
    contours = brentq(lambda c: width(after, c) - floor, spread.contours, enough)
    return replace(spread, contours=float(contours))


def widened(start: Calibration, cases: Sequence[Retrained], readers: str) -> Calibration:
    """As wide as it was on these cases and, if they are enough, wide enough to hold 90% of them."""
    enough, spreads = len(cases) >= MIN_PATIENTS, {}
    for key, spread in start.spreads.items():
        both = [case for case in cases if key in case.doubts and key in case.doubts_before]
        spreads[key] = as_wide(
            spread, [case.doubts_before[key] for case in both], [case.doubts[key] for case in both]
        )
        pairs = [
            (case.doubts[key], case.patient.expert_values[key])
            for case in cases
            if key in case.doubts and key in case.patient.expert_values
        ]
        if enough and pairs:
            needed = least_spread(pairs, spread.base)
            spreads[key] = max(spreads[key], needed, key=lambda each: each.contours)
    if not enough:
        return replace(start, spreads=spreads)
    found = segment_margins([(case.patient, case.heart) for case in cases])
    return replace(
        start,
        spreads=spreads,
        segment_margins={k: max(v, found.get(k, v)) for k, v in start.segment_margins.items()},
        readers=f"{readers}, and no narrower than before the model was fine-tuned",
    )
