"""The error and the repeatability of each segmental measurement."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pipeline.analyse import analyse
from pipeline.data.phantom import Phantom
from pipeline.evaluation.metrics import Scores
from pipeline.evaluation.patient import all_segments
from pipeline.measurements import SEGMENTAL
from pipeline.networks.models import Models

Segments = Mapping[str, Sequence[float | None]]
EXPERT_KEYS = {
    "thickness_mm": "thickness_mm",
    "thickening_percent": "thickening_percent",
    "radial_strain_percent": "thickening_percent",
}
"""What the expert's contours say of each. They show nothing of the motion along the wall."""


def _gaps(pairs: Sequence[tuple[Segments, Segments]], key: str, other: str) -> Scores:
    """Their root mean square, and how much of the spread between segments they leave standing."""
    both = np.array([(one[key], two[other]) for one, two in pairs], float).reshape(-1, 2, 16)
    found, true = both.swapaxes(0, 1)[:, np.isfinite(both).all(1)]
    if len(found) < 2:
        return {"rms": None, "reliability": None}
    error = np.square(found - true).mean()
    return {
        "rms": round(float(np.sqrt(error)), 2),
        "reliability": round(float(1 - error / true.var()), 2),
    }


def _on_an_even_phantom(models: Models) -> dict[str, float]:
    """Its segments are alike around each ring, so any difference between them is an error."""
    segments = all_segments(analyse(Phantom().exam(), models))
    rings = {key: np.array(row[:12], float).reshape(2, 6) for key, row in segments.items()}
    return {key: round(float(np.ptp(each, axis=1).max()), 2) for key, each in rings.items()}


def summarise_segments(
    rows: Sequence[Scores], cines: Iterable[Scores], models: Models
) -> dict[str, Scores]:
    drawn = [(row["segments"], row["expert_segments"]) for row in rows if "segments" in row]
    repeated = [pair for cine in cines for pair in cine["segments"]]
    figures, uneven = {}, _on_an_even_phantom(models)
    for key in SEGMENTAL:
        error = _gaps(drawn if key in EXPERT_KEYS else [], key, EXPERT_KEYS.get(key, key))
        figures[key] = {f"error, {name}": value for name, value in error.items()}
        figures[key] |= {
            f"repeat, {name}": value for name, value in _gaps(repeated, key, key).items()
        }
        figures[key]["phantom, range"] = None if math.isnan(uneven[key]) else uneven[key]
    return figures
