"""Runs the cascade on a study's reported values, and on what their intervals allow."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri

from pipeline.geometry.heart import Heart
from pipeline.geometry.wall import Floats
from pipeline.interpret.cascade import load_cascade
from pipeline.interpret.features import cone_features, indexed, reported_features
from pipeline.interpret.ranges import ADULT_YEARS
from pipeline.measurements import FEATURES
from pipeline.networks.models import Models
from pipeline.quality.checks import WIDE_SPACING_MM
from pipeline.quality.intervals import NORMAL_QUANTILE
from pipeline.types import Diagnosis, Exam, Flag, Interval

SAMPLES = 256


def _samples(values: Mapping[str, float], intervals: Mapping[str, Interval]) -> dict[str, Floats]:
    """Normal on either side of each value, with its interval as the middle 90%. Seeded."""
    rng, samples = np.random.default_rng(0), {}
    even = ndtri((np.arange(SAMPLES) + 0.5) / SAMPLES) / NORMAL_QUANTILE
    for key, (low, high) in sorted(intervals.items()):
        steps, value = rng.permutation(even), values[key]
        samples[key] = value + steps * np.where(steps < 0, value - low, high - value)
    return samples


def reasons_against_diagnosis(exam: Exam) -> list[Flag]:
    """The measurements stand, but the cascade never saw such a study."""
    flags, cine = [], exam.short_axis
    if cine.slice_spacing_mm > WIDE_SPACING_MM + 0.05:
        flags.append(
            Flag(
                "wide_slice_spacing",
                f"Slices are {cine.slice_spacing_mm:.1f} mm apart, so volumes are approximate and "
                f"no pattern is suggested. Acquire them at most {WIDE_SPACING_MM:.0f} mm apart.",
            )
        )
    age = exam.subject.age_years
    if age is not None and age < ADULT_YEARS:
        flags.append(
            Flag(
                "under_18", "No pattern is suggested, because the cascade learnt from adults only."
            )
        )
    return flags


def suggest(
    heart: Heart,
    exam: Exam,
    values: Mapping[str, float],
    intervals: Mapping[str, Interval],
    motion: Mapping[str, float],
    models: Models,
) -> tuple[dict[str, float], Diagnosis, list[Flag]]:
    """The features, the pattern, and the reasons if there is none. `values` are not indexed."""
    surface_m2 = exam.subject.body_surface_m2
    cascade = load_cascade(models, indexed=surface_m2 is not None)
    against = reasons_against_diagnosis(exam)
    if "lv_ef_percent" not in values:
        return {}, Diagnosis(), against
    cones = cascade is not None and cascade.cones and "rv_ef_percent" in values
    sizes = (
        cone_features(heart) if cones else reported_features(defaultdict(lambda: np.nan, values))
    )
    features = {
        k: v for k, v in indexed(sizes | dict(motion), surface_m2).items() if not np.isnan(v)
    }
    if against or exam.right_sided or cascade is None or features.keys() != FEATURES.keys():
        return features, Diagnosis(), against
    samples = indexed(reported_features({**values, **_samples(values, intervals)}), surface_m2)
    return features, *cascade.diagnose(features, None if cones else samples)
