"""Fits the calibration and the cascades on what each fold makes of the patients it never saw.

Each is fitted once on all patients, for use, and once without each fold, for scoring that fold.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import torch
from rich.progress import Progress

from pipeline.data.acdc import DatasetError, Patient
from pipeline.networks.calibration import CALIBRATION, Calibration
from pipeline.networks.model_folder import ModelFolder
from pipeline.networks.models import Models
from pipeline.short_axis.outline import outline, outline_chambers
from pipeline.stopwatch import Stopwatch
from pipeline.training.calibrate import (
    MIN_PATIENTS,
    Unseen,
    fit_intervals,
    fit_slices,
    place_valves,
)
from pipeline.training.cascade_fit import feature_row, fit_cascade
from pipeline.training.widen import retrained, widened
from pipeline.types import Refusal

Folds = Mapping[str, int]
"""The fold that holds each patient out, by fingerprint."""
Parts = dict[int | None, bytes]
"""A file for each fold, and under `None` for the whole model."""


def _json(value: Any) -> bytes:
    return json.dumps(value).encode() + b"\n"


@torch.inference_mode()
def calibrations(
    patients: Sequence[Patient],
    folds: Folds,
    models: Sequence[Models],
    progress: Progress,
    *,
    start: ModelFolder | None,
    independent: bool,
    readers: str,
) -> Parts:
    """Fitted afresh on enough `independent` contours; otherwise that of `start`, widened."""
    seen = models[0].folder.trained_on
    unseen = [p for p in patients if p.fingerprint not in seen[folds[p.fingerprint]]]
    drawn = [patient for patient in unseen if independent and not patient.signed]
    fitted = _afresh(drawn, folds, models, progress, readers)
    if not fitted and start:
        fitted = _widened(unseen, folds, models, progress, readers, start)
    return {fold: _json(asdict(calibration)) for fold, calibration in fitted.items()}


def _widened(
    patients: Sequence[Patient],
    folds: Folds,
    models: Sequence[Models],
    progress: Progress,
    readers: str,
    start: ModelFolder,
) -> dict[int | None, Calibration]:
    stored = {fold: start.part(CALIBRATION, fold) for fold in (None, *range(len(models)))}
    kept = {fold: Calibration.from_json(part) for fold, part in stored.items() if part}
    if not kept:
        return {}
    earlier = [Models(start, device=str(own.device), fold=own.fold) for own in models]
    cases = []
    for patient in progress.track(patients, description="intervals"):
        fold, cine = folds[patient.fingerprint], patient.exam.short_axis
        with suppress(Refusal):
            before = outline(cine, earlier[fold], Stopwatch())
            chambers, phases = outline_chambers(cine, models[fold], Stopwatch())
            after = chambers.heart(phases, kept[fold], models[fold].framing)
            cases.append(retrained(patient, before, after, kept[fold]))
    return {
        fold: widened(own, [c for c in cases if folds[c.patient.fingerprint] != fold], readers)
        for fold, own in kept.items()
    }


def _afresh(
    patients: Sequence[Patient],
    folds: Folds,
    models: Sequence[Models],
    progress: Progress,
    readers: str,
) -> dict[int | None, Calibration]:
    """Empty if there are too few patients."""
    if len(patients) < MIN_PATIENTS:
        return {}
    cases = []
    for patient in progress.track(patients, description="valve planes"):
        own = models[folds[patient.fingerprint]]
        with suppress(Refusal):
            chambers, phases = outline_chambers(patient.exam.short_axis, own, Stopwatch())
            cases.append(Unseen(patient=patient, models=own, chambers=chambers, phases=phases))
    if len(cases) < MIN_PATIENTS:
        return {}
    slices = {
        fold: fit_slices([case for case in cases if case.models.fold != fold])
        for fold in (None, *range(len(models)))
    }
    placed = []
    for case in progress.track(cases, description="intervals"):
        with suppress(Refusal):
            placed.append(place_valves(case, slices[case.models.fold]))
    return {
        fold: fit_intervals(
            [s for s in placed if folds[s.patient.fingerprint] != fold],
            replace(fitted, readers=readers),
        )
        for fold, fitted in slices.items()
    }


def cascades(
    patients: Sequence[Patient], folds: Folds, models: Sequence[Models], progress: Progress
) -> Parts:
    """A fold gets an empty list if the other patients lack a group."""
    tracked = progress.track(patients, description="cascade")
    rows = [row for p in tracked if (row := feature_row(p, models[folds[p.fingerprint]]))]

    def fitted(fold: int | None) -> bytes:
        known = [row for row in rows if folds[row.fingerprint] != fold]
        return _json([asdict(fit_cascade(known, use_body_size=use)) for use in (True, False)])

    parts: Parts = {None: fitted(None)}
    for fold in range(len(models)):
        try:
            parts[fold] = fitted(fold)
        except DatasetError:
            parts[fold] = _json([])
    return parts
