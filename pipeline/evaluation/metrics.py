"""Overlap, distance and agreement."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, stats

from pipeline.measurements import PATTERNS
from pipeline.types import LV, MYOCARDIUM, RV

Mask = NDArray[np.bool_]
WITHHELD = "withheld"
Scores = dict[str, Any]
STRUCTURES = {"lv": LV, "myocardium": MYOCARDIUM, "rv": RV}
PHASES = ("ed", "es")


def mean(values: Iterable[float | None], decimals: int) -> float | None:
    """Of those that are known."""
    known = [value for value in values if value is not None]
    return round(float(np.mean(known)), decimals) if known else None


def dice(one: Mask, other: Mask) -> float | None:
    """`None` if both are empty."""
    total = one.sum() + other.sum()
    return float(2 * (one & other).sum() / total) if total else None


def hausdorff_95_mm(one: Mask, other: Mask, spacing_mm: Sequence[float]) -> float | None:
    """The 95th percentile of the distances from each surface to the other, pooled."""
    if not (one.any() and other.any()):
        return None
    box = ndimage.find_objects((one | other).view(np.uint8))[0]
    surfaces = [mask[box] & ~ndimage.binary_erosion(mask[box]) for mask in (one, other)]
    distances = [
        ndimage.distance_transform_edt(~target, spacing_mm)[source]
        for source, target in (surfaces, surfaces[::-1])
    ]
    return float(np.percentile(np.concatenate(distances), 95))


def agreement(found: Sequence[float], true: Sequence[float]) -> dict[str, float | None]:
    """Mean absolute error, and Bland and Altman's bias and limits."""
    errors = np.subtract(found, true)
    if len(errors) < 2:
        return {"patients": len(errors), **dict.fromkeys(("error", "bias", "lower", "upper"))}
    bias, spread = errors.mean(), 1.96 * errors.std(ddof=1)
    figures = {
        "error": abs(errors).mean(),
        "bias": bias,
        "lower": bias - spread,
        "upper": bias + spread,
    }
    return {"patients": len(errors), **{name: round(float(v), 2) for name, v in figures.items()}}


def coverage(rows: Sequence[Scores], key: str) -> Scores:
    """The share of the experts' values that their intervals hold, and the median width."""
    names = [f"{part}{key}" for part in ("", "expert_", "low_", "high_")]
    table = np.array([[row[name] for name in names] for row in rows], float).reshape(-1, 4)
    value, true, low, high = table[np.isfinite(table).all(1)].T
    if not len(value):
        return dict.fromkeys(("held", "width", "width_percent"))
    return {
        "held": round(float(((low <= true) & (true <= high)).mean()), 2),
        "width": round(float(np.median(high - low)), 1),
        "width_percent": round(float(np.median(100 * (high - low) / value)), 1),
    }


def classification(groups: Sequence[str], labels: Sequence[str | None]) -> dict[str, Any]:
    """A withheld label counts as wrong. The interval is Wilson's, at 95%."""
    confusion = {group: dict.fromkeys([*PATTERNS, WITHHELD], 0) for group in PATTERNS}
    for group, label in zip(groups, labels, strict=True):
        confusion[group][label or WITHHELD] += 1
    right = sum(confusion[group][group] for group in PATTERNS)
    interval = stats.binomtest(right, len(groups)).proportion_ci(method="wilson")
    return {
        "patients": len(groups),
        "accuracy": round(right / len(groups), 3),
        "interval": [round(float(edge), 3) for edge in interval],
        "confusion": confusion,
    }
