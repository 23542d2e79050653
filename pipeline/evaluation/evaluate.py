"""Scores every held-out patient, and writes the figures."""

import csv
import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from rich.progress import track

from pipeline.data.acdc import DatasetError, patient_folders, read_patient
from pipeline.evaluation import saliency_study
from pipeline.evaluation.metrics import agreement, classification
from pipeline.evaluation.patient import PHASES, STRUCTURES, VALUES, Scores, phase_counts, score
from pipeline.evaluation.whole_set import summarise, survey
from pipeline.measurements import MEASUREMENTS, PATTERNS
from pipeline.networks.models import Models


def _mean(values: Any, decimals: int) -> float | None:
    known = [value for value in values if value is not None]
    return round(float(np.mean(known)), decimals) if known else None


def _pairs(rows: list[Scores], key: str) -> tuple[list[float], list[float]]:
    both = [row for row in rows if row[key] is not None and row[f"expert_{key}"] is not None]
    return [row[key] for row in both], [row[f"expert_{key}"] for row in both]


def _summary(rows: list[Scores]) -> dict[str, Any]:
    parts = [f"{name}_{phase}" for name in STRUCTURES for phase in PHASES]
    grouped = [row for row in rows if row["group"] in PATTERNS]
    return {
        "patients": len(rows),
        "mean_dice": _mean((row[f"dice_{part}"] for row in rows for part in parts), 4),
        "dice": {part: _mean((row[f"dice_{part}"] for row in rows), 3) for part in parts},
        "hd95_mm": {part: _mean((row[f"hd95_{part}"] for row in rows), 1) for part in parts},
        "values": {key: agreement(*_pairs(rows, key)) for key in VALUES},
        "warped_dice": {
            name: _mean((value for row in rows for value in row.get(f"warped_{name}", [])), 3)
            for name in (*STRUCTURES, "rv_drawn_twice")
        },
        "folded_percent": _mean((row.get("folded_percent") for row in rows), 3),
        "phases": phase_counts(rows),
        "diagnosis": classification([r["group"] for r in grouped], [r["label"] for r in grouped])
        if grouped
        else None,
    }


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return _mean(value, 4)
    if isinstance(value, str) and not value[:1].isalnum():
        return value and f"'{value}"  # a folder's name must not become a formula
    return round(value, 4) if isinstance(value, float) else value


def _write_rows(rows: list[Scores], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)


def _plot_agreement(rows: list[Scores], path: Path) -> None:
    figure = Figure(figsize=(16, 7), layout="constrained")
    for position, key in enumerate(VALUES, 1):
        axes, (found, true) = figure.add_subplot(2, 4, position), _pairs(rows, key)
        axes.scatter(np.add(found, true) / 2, np.subtract(found, true))
        for name, level in agreement(found, true).items():
            if name in ("bias", "lower", "upper") and level is not None:
                axes.axhline(level, color="grey", linestyle="-" if name == "bias" else "--")
        title = f"{MEASUREMENTS[key].name} ({MEASUREMENTS[key].shown_unit})"
        axes.set(title=title, xlabel="mean of both", ylabel="cinebeat minus expert")
    figure.savefig(path, dpi=90)


def evaluate(
    data: Path, out: Path, models: Models, *, disturb: bool, whole_set: bool, saliency: bool
) -> dict[str, Any]:
    """A patient whose images the networks trained on is never scored, whatever its name."""
    folders, trained_on = patient_folders(data), models.folder.trained_on
    rows, surveyed, studied = [], [], []
    for index, folder in enumerate(track(folders, "Evaluating")):
        patient = read_patient(folder)
        if patient.fingerprint not in trained_on:
            rows.append(score(patient, models, np.random.default_rng(index) if disturb else None))
        if whole_set:
            surveyed.append(survey(patient, models))
        if saliency and (described := saliency_study.describe(patient, models.framing)):
            studied.append(described)
    if not rows:
        raise DatasetError(f"The networks trained on every patient in {data}. Give it others.")
    summary = {"provenance": models.provenance, "disturbed": disturb, **_summary(rows)}
    if whole_set:
        summary |= summarise(surveyed, {row["patient"] for row in rows})
    if saliency:
        summary["saliency"] = saliency_study.summarise(studied)
    out.mkdir(parents=True, exist_ok=True)
    (out / "evaluation.json").write_text(json.dumps(summary, indent=1) + "\n")
    _write_rows(rows, out / "patients.csv")
    _plot_agreement(rows, out / "bland_altman.png")
    return summary
