"""Scores each patient with networks that never saw them, and writes the figures."""

import csv
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from rich.progress import track

from pipeline.data.acdc import DatasetError, Patient, patient_folders, read_patient
from pipeline.evaluation import saliency_study
from pipeline.evaluation.metrics import (
    PHASES,
    STRUCTURES,
    Scores,
    agreement,
    classification,
    coverage,
    mean,
)
from pipeline.evaluation.patient import MISSING_SLICES, VALUES, score
from pipeline.evaluation.regional import summarise_segments
from pipeline.evaluation.steadiness import score_copies
from pipeline.evaluation.sunnybrook import score_sunnybrook
from pipeline.evaluation.whole_set import summarise_surveys, survey
from pipeline.measurements import MEASUREMENTS, PATTERNS
from pipeline.networks.models import Models
from pipeline.types import Exam

FATES = ("withheld", "within 5%", "in its interval", "wrong")
LOW_EF_PERCENT = 40


def _pairs(rows: list[Scores], key: str) -> tuple[list[float], list[float]]:
    both = [row for row in rows if row[key] is not None and row[f"expert_{key}"] is not None]
    return [row[key] for row in both], [row[f"expert_{key}"] for row in both]


def _summary(rows: list[Scores]) -> dict[str, Any]:
    parts = [f"{name}_{phase}" for name in STRUCTURES for phase in PHASES]
    grouped = [row for row in rows if row["group"] in PATTERNS]
    return {
        "patients": len(rows),
        "refused": sum("segments" not in row for row in rows),
        "mean_dice": mean((row.get(f"dice_{part}") for row in rows for part in parts), 4),
        "dice": {part: mean((row.get(f"dice_{part}") for row in rows), 3) for part in parts},
        "hd95_mm": {part: mean((row.get(f"hd95_{part}") for row in rows), 1) for part in parts},
        "values": {key: agreement(*_pairs(rows, key)) for key in VALUES},
        "warped_dice": {
            name: mean((value for row in rows for value in row.get(f"warped_{name}", [])), 3)
            for name in (*STRUCTURES, "rv_drawn_twice")
        },
        "folded_percent": mean((row.get("folded_percent") for row in rows), 3),
        "intervals": {key: coverage(rows, key) for key in VALUES},
        "without_values": {
            row["patient"]: row["outcome"] for row in rows if row["lv_ef_percent"] is None
        },
        "flagged": {row["patient"]: row["outcome"] for row in rows if row["outcome"]},
        "missing_base": {
            f"{n} removed": {
                fate: sum(row[f"without_{n}"] == fate for row in rows) for fate in FATES
            }
            for n in MISSING_SLICES
        },
        "diagnosis": _labels(grouped) if grouped else None,
        "abnormal_findings": _abnormal(grouped),
    }


def _abnormal(rows: list[Scores]) -> dict[str, Scores]:
    """Few of the healthy should have an abnormal finding, and all whose EF is low."""
    groups = {group: [row for row in rows if row["group"] == group] for group in PATTERNS}
    groups[f"DCM and MINF, expert EF under {LOW_EF_PERCENT}%"] = [
        row
        for row in groups["DCM"] + groups["MINF"]
        if (ef := row["expert_lv_ef_percent"]) is not None and ef < LOW_EF_PERCENT
    ]
    return {
        name: {"patients": len(own), "abnormal": sum(bool(row.get("abnormal")) for row in own)}
        for name, own in groups.items()
        if own
    }


def _labels(rows: list[Scores]) -> Scores:
    return classification([row["group"] for row in rows], [row["label"] for row in rows]) | {
        "with_runner_up": mean(
            (row["group"] in (row["label"], row["runner_up"]) for row in rows), 3
        ),
        "runner_ups": mean((row["runner_up"] is not None for row in rows), 3),
    }


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return mean(value, 4)
    if isinstance(value, str) and not value[:1].isalnum():
        return value and f"'{value}"  # a folder's name must not become a formula
    return round(value, 4) if isinstance(value, float) else value


def write_rows(rows: list[Scores], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        keys = dict.fromkeys(key for row in rows for key in row if not key.endswith("segments"))
        writer = csv.DictWriter(file, list(keys), extrasaction="ignore")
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


@dataclass(frozen=True, kw_only=True)
class Extras:
    disturb: bool = False
    whole_set: bool = False
    saliency: bool = False
    cines: Mapping[str, Exam] = field(default_factory=dict)
    """Whole cines that no network has learnt from, by name."""
    sunnybrook: Path | None = None


def unseen_patients(data: Path, models: Models) -> Iterator[tuple[Patient, Models]]:
    """Each with the whole model if no fold has seen their images, or else with one that has not."""
    only = cache(models.only)
    for folder in track(patient_folders(data), "Evaluating"):
        patient, trained_on = read_patient(folder), models.folder.trained_on
        folds = [fold for fold, seen in enumerate(trained_on) if patient.fingerprint not in seen]
        if folds:
            yield patient, models if len(folds) == len(trained_on) else only(folds[0])


def _whole_cine(patient: Patient) -> Exam | None:
    recording = patient.recording
    if recording is None or recording.pixels.shape[1:] != patient.images.shape[1:]:
        return None
    return replace(patient.exam, short_axis=patient.recorded_cine(recording))


def evaluate(data: Path, out: Path, models: Models, extras: Extras) -> dict[str, Any]:
    rows, surveyed, studied, cines = [], [], [], {}
    for index, (patient, own) in enumerate(unseen_patients(data, models)):
        rows.append(score(patient, own, np.random.default_rng(index) if extras.disturb else None))
        if extras.whole_set:
            surveyed.append(survey(patient, own))
        if extras.saliency and (described := saliency_study.describe(patient, models.framing)):
            studied.append(described)
        if extras.cines and (exam := _whole_cine(patient)):
            cines[patient.name] = score_copies(exam, own)
    if not rows:
        raise DatasetError(f"The networks trained on every patient in {data}. Give it others.")
    cines |= {name: score_copies(exam, models) for name, exam in extras.cines.items()}
    summary = {"provenance": models.provenance, "disturbed": extras.disturb, **_summary(rows)}
    summary["segments"] = summarise_segments(rows, cines.values(), models)
    summary["cines"] = {name: {k: c[k] for k in ("values", "changes")} for name, c in cines.items()}
    if extras.whole_set:
        summary |= summarise_surveys(surveyed)
    if extras.saliency:
        summary["saliency"] = saliency_study.summarise(studied)
    if extras.sunnybrook:
        summary["sunnybrook"] = score_sunnybrook(extras.sunnybrook, models)
    out.mkdir(parents=True, exist_ok=True)
    (out / "evaluation.json").write_text(json.dumps(summary, indent=1) + "\n")
    write_rows(rows, out / "patients.csv")
    _plot_agreement(rows, out / "bland_altman.png")
    return summary
