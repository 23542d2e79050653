"""Each ventricle's volumes and EF, with their intervals and the base that they rest on."""

from collections.abc import Mapping

import numpy as np

from pipeline.geometry.base import PARTS
from pipeline.geometry.heart import Heart
from pipeline.geometry.valve import SIDES
from pipeline.geometry.volumes import (
    MYOCARDIUM_G_PER_ML,
    RATE_PHASES,
    peak_rates_ml_s,
    stroke_values,
)
from pipeline.measurements import MEASUREMENTS
from pipeline.networks.calibration import Calibration
from pipeline.quality.checks import curve_jump
from pipeline.quality.intervals import intervals, key_slice
from pipeline.types import MYOCARDIUM, Analysed, Interval, Subject, VentricleBase


def volumes(heart: Heart, side: str) -> dict[str, float]:
    curve_ml = heart.volume_ml(SIDES[side][-1])
    values = stroke_values(*curve_ml[list(heart.extremes(side))])
    if side == "lv":
        values["mass_g"] = MYOCARDIUM_G_PER_ML * heart.volume_ml(MYOCARDIUM)[heart.ed_phase]
        values["max_wall_mm"] = np.array(heart.ed_wall.thickest_mm())
    return {f"{side}_{name}": float(value) for name, value in values.items()}


def peak_rates(heart: Heart, side: str) -> dict[str, float]:
    code, phase_ms = SIDES[side][-1], heart.cine.phase_ms
    if not phase_ms or len(heart.labels) < RATE_PHASES or curve_jump(heart, code):
        return {}
    rates = peak_rates_ml_s(heart.volume_ml(code), phase_ms, closed=heart.closed)
    return {f"{side}_{name}": rate for name, rate in rates.items()}


def _stands(key: str, values: Mapping[str, float], earlier: Analysed) -> bool:
    m = MEASUREMENTS[key]
    parts = (f"{m.group}_edv_ml", f"{m.group}_esv_ml") if m.field in ("sv_ml", "ef_percent") else ()
    same = key in values and m.rounded(values[key]) == earlier.values[key]
    return same and all(_stands(part, values, earlier) for part in parts)


def intervals_of(
    heart: Heart, values: Mapping[str, float], calibration: Calibration, corrects: Analysed | None
) -> dict[str, Interval]:
    """Of `volumes`. A value that a correction has changed loses the machine's interval."""
    if corrects:
        return {k: v for k, v in corrects.intervals.items() if _stands(k, values, corrects)}
    sides = [side for side in SIDES if f"{side}_edv_ml" in values]
    found = intervals(heart, sides, calibration)
    return {key: MEASUREMENTS[key].rounded_out(interval) for key, interval in found.items()}


def multiples(subject: Subject) -> dict[str, tuple[str, float]]:
    """Outputs and indexed values, each as another measurement times a factor, in that order."""
    found: dict[str, tuple[str, float]] = {}
    if subject.heart_rate_bpm:
        per_minute = subject.heart_rate_bpm / 1000
        found |= {f"{side}_output_l_min": (f"{side}_sv_ml", per_minute) for side in SIDES}
    if surface_m2 := subject.body_surface_m2:
        found |= {k: (m.indexes, 1 / surface_m2) for k, m in MEASUREMENTS.items() if m.indexes}
    return found


def base_of(
    heart: Heart, side: str, values: Mapping[str, float], corrects: Analysed | None
) -> VentricleBase:
    ed_phase, es_phase = heart.extremes(side)
    cuts = {PARTS[c]: tuple(heart.cut_ml[c].tolist()) for c in SIDES[side] if c in heart.cut_ml}
    ef, doubtful = f"{side}_ef_percent", None
    if corrects and side in corrects.bases and _stands(ef, values, corrects):
        doubtful = corrects.bases[side].key_slice
    elif side in heart.valves and ef in values:
        doubtful = key_slice(heart, side)
    return VentricleBase(
        ed_phase=ed_phase,
        es_phase=es_phase,
        plane_mm=tuple(np.round(heart.planes_mm.get(side, ()), 1).tolist()),
        cut_ml=cuts,
        key_slice=doubtful,
    )
