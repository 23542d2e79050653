"""How bad a result is, so that the worklist can put the worst of a rank first."""

from collections.abc import Mapping

STEPS = 10
"""Coarse, so that hearts that are about as bad are read in their order of arrival."""
LOWER_LIMITS = {"lv_ef_percent": 50, "rv_ef_percent": 40}
UPPER_LIMITS = {"lv_max_wall_mm": 15, "lv_mass_g_m2": 110, "lv_edv_ml_m2": 100, "rv_edv_ml_m2": 110}
"""The thresholds of the findings, which hold for every site and for stored results."""


def severity(values: Mapping[str, float]) -> int:
    """In tenths, how far the worst value is past its limit: 5 for half of it, or for twice it."""
    shares = [values.get(key, low) / low for key, low in LOWER_LIMITS.items()]
    shares += [high / max(values.get(key, high), high) for key, high in UPPER_LIMITS.items()]
    return STEPS - int(STEPS * min(shares))
