"""Clinical volumes, as sums of discs, and the cones that the cascade takes."""

import numpy as np
from numpy.typing import NDArray

MYOCARDIUM_G_PER_ML = 1.05
RATE_HARMONICS = 7
RATE_PHASES = 12
"""Fewer phases than this cannot show a peak rate."""


def cone_volume_ml(areas_mm2: NDArray[np.float64], positions_mm: NDArray[np.float64]) -> float:
    """Truncated cones between the imaged slices, with no end caps (Zheng 2019, eq. 5)."""
    upper, lower = areas_mm2[:-1], areas_mm2[1:]
    cones = (upper + lower + np.sqrt(upper * lower)) * np.abs(np.diff(positions_mm)) / 3
    return float(cones.sum() / 1000)


def peak_rates_ml_s(curve_ml: NDArray[np.float64], phase_ms: float) -> tuple[float, float]:
    """Peak ejection and filling rates, both positive, of the curve's lowest harmonics."""
    count = len(curve_ml)
    spectrum = np.fft.rfft(curve_ml)[: min(RATE_HARMONICS, (count - 1) // 2) + 1]
    spectrum *= 2j * np.pi * np.arange(len(spectrum)) / (count * phase_ms / 1000)
    rates = np.fft.irfft(spectrum, 8 * count) * 8
    return float(-rates.min()), float(rates.max())


def ventricle_values(
    side: str,
    curve_ml: NDArray[np.float64],
    *,
    ed_phase: int,
    es_phase: int,
    heart_rate_bpm: float | None,
    phase_ms: float | None,
) -> dict[str, float]:
    edv, esv = float(curve_ml[ed_phase]), float(curve_ml[es_phase])
    values = {"edv_ml": edv, "esv_ml": esv, "sv_ml": edv - esv, "ef_percent": 100 * (1 - esv / edv)}
    if heart_rate_bpm:
        values["output_l_min"] = (edv - esv) * heart_rate_bpm / 1000
    if phase_ms and len(curve_ml) >= RATE_PHASES:
        values["peak_ejection_ml_s"], values["peak_filling_ml_s"] = peak_rates_ml_s(
            curve_ml, phase_ms
        )
    return {f"{side}_{name}": value for name, value in values.items()}
