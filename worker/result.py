"""`result.json`, and the way back from it to an `Analysis`."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from pipeline.measurements import DISCLAIMER, FEATURES, MEASUREMENTS, SCOPE, SEGMENTAL, describe
from pipeline.types import Analysis, Diagnosis, Finding, Flag, Refusal, Step, Term
from worker import __version__
from worker.overlays import Overlays

Result = dict[str, Any]
FORMAT = 1


def _result(
    values: Mapping[str, float | None], diagnosis: Diagnosis, provenance: Mapping[str, str]
) -> Result:
    groups: Result = {}
    for key, measurement in MEASUREMENTS.items():
        groups.setdefault(measurement.group, {})[measurement.field] = values.get(key)
    return {
        "format": FORMAT,
        "notice": DISCLAIMER,
        "status": "analysed",
        "refusal": None,
        "flags": [],
        "findings": [],
        "cine": dict.fromkeys(("slices", "phases", "ed_phase", "es_phase")),
        **groups,
        "segments": {key: [None] * 16 for key in SEGMENTAL},
        "curves": {},
        "features": dict.fromkeys(FEATURES),
        "diagnosis": {**asdict(diagnosis), "wording": describe(diagnosis), "scope": SCOPE},
        "provenance": {"software": __version__, **provenance},
    }


def refused(refusal: Refusal, provenance: Mapping[str, str]) -> Result:
    why = {"code": refusal.code, "message": refusal.message}
    return _result({}, Diagnosis(), provenance) | {"status": "refused", "refusal": why}


def analysed(analysis: Analysis) -> Result:
    phases, slices = analysis.labels.shape[:2]
    return _result(analysis.values, analysis.diagnosis, analysis.provenance) | {
        "flags": [asdict(flag) for flag in analysis.flags],
        "findings": [asdict(finding) for finding in analysis.findings],
        "cine": {
            "slices": slices,
            "phases": phases,
            "ed_phase": analysis.ed_phase,
            "es_phase": analysis.es_phase,
            "base_first": analysis.base_first,
            "clockwise": analysis.clockwise,
            "trusted_labels": list(analysis.trusted_labels),
        },
        "segments": {key: list(values) for key, values in analysis.segments.items()},
        "curves": {
            key: [[round(v, 1) for v in row] for row in curve.tolist()]
            if curve.ndim == 2
            else [round(v, 1) for v in curve.tolist()]
            for key, curve in analysis.curves.items()
        },
        "features": dict(analysis.features),
    }


def values_of(result: Result) -> dict[str, float | None]:
    return {key: result.get(m.group, {}).get(m.field) for key, m in MEASUREMENTS.items()}


def diagnosis_of(result: Result) -> Diagnosis:
    stored = result["diagnosis"]
    steps = tuple(
        Step(**{**step, "terms": tuple(Term(**term) for term in step["terms"])})
        for step in stored["steps"]
    )
    return Diagnosis(
        label=stored["label"], steps=steps, runner_up=stored["runner_up"], indexed=stored["indexed"]
    )


def analysis_of(result: Result, overlays: Overlays) -> Analysis:
    cine = result["cine"]
    return Analysis(
        labels=overlays.whole_labels(),
        trusted_labels=tuple(cine["trusted_labels"]),
        ed_phase=cine["ed_phase"],
        es_phase=cine["es_phase"],
        base_first=cine["base_first"],
        clockwise=cine["clockwise"],
        values=values_of(result),
        segments={key: tuple(values) for key, values in result["segments"].items()},
        curves={key: np.array(curve) for key, curve in result["curves"].items()},
        wall_paths={},
        features=result["features"],
        saliency=overlays.whole_saliency(),
        diagnosis=diagnosis_of(result),
        findings=tuple(Finding(**finding) for finding in result["findings"]),
        flags=tuple(Flag(**flag) for flag in result["flags"]),
        provenance=result["provenance"],
    )


def urgency(result: Result) -> int:
    """An abnormal measurement ranks above a pathological label, and that above a quality flag."""
    concerns = [f for f in result["flags"] if f["code"] not in ("no_body_size", "no_timing")]
    pathological = result["diagnosis"]["label"] not in (None, "NOR")
    return 4 * bool(result["findings"]) + 2 * pathological + bool(concerns)
