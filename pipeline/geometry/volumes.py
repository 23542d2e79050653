"""Clinical volumes, as sums of discs, their rates, and the first paper's cones."""

import numpy as np
from numpy.typing import NDArray

from pipeline.geometry.wall import Floats

MYOCARDIUM_G_PER_ML = 1.05
RATE_HARMONICS = 7
PHASES_PER_WAVE = 3
"""A harmonic with fewer would pass on the flicker of a contour from one phase to the next."""
RATE_PHASES = 12
"""Fewer phases than this cannot show a peak rate."""
UPSAMPLING = 8


def areas(labels: NDArray[np.uint8], code: int) -> NDArray[np.int64]:
    """Pixels with this label in each image."""
    images = (labels == code).reshape(-1, labels.shape[-2] * labels.shape[-1])
    return np.array([np.count_nonzero(image) for image in images]).reshape(labels.shape[:-2])


def cone_volume_ml(areas_mm2: NDArray[np.float64], positions_mm: NDArray[np.float64]) -> float:
    """Truncated cones between the imaged slices, with no end caps (Zheng 2019, eq. 5)."""
    upper, lower = areas_mm2[:-1], areas_mm2[1:]
    cones = (upper + lower + np.sqrt(upper * lower)) * np.abs(np.diff(positions_mm)) / 3
    return float(cones.sum() / 1000)


def _rates_ml_s(cycle_ml: Floats, phase_ms: float, harmonics: int) -> Floats:
    count = len(cycle_ml)
    spectrum = np.fft.rfft(cycle_ml)[: min(harmonics, count // PHASES_PER_WAVE) + 1]
    spectrum *= 2j * np.pi * np.arange(len(spectrum)) / (count * phase_ms / 1000)
    return np.fft.irfft(spectrum, UPSAMPLING * count) * UPSAMPLING


def peak_rates_ml_s(curve_ml: Floats, phase_ms: float, *, closed: bool) -> dict[str, float]:
    """Both positive, from the curve's lowest harmonics.

    An open cycle is mirrored instead of wrapped. It lacks some of the filling, and so its peak.
    """
    if closed:
        rates = _rates_ml_s(curve_ml, phase_ms, RATE_HARMONICS)
        return {"peak_ejection_ml_s": float(-rates.min()), "peak_filling_ml_s": float(rates.max())}
    rates = _rates_ml_s(np.r_[curve_ml, curve_ml[::-1]], phase_ms, 2 * RATE_HARMONICS)
    return {"peak_ejection_ml_s": float(-rates[: UPSAMPLING * (len(curve_ml) - 1)].min())}


def stroke_values(edv_ml: Floats, esv_ml: Floats) -> dict[str, Floats]:
    return {
        "edv_ml": edv_ml,
        "esv_ml": esv_ml,
        "sv_ml": edv_ml - esv_ml,
        "ef_percent": 100 * (1 - esv_ml / edv_ml),
    }
