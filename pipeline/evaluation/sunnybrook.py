"""Scores the Sunnybrook Cardiac Data: another centre, whose readers draw by another convention.

Each patient has a volume at ED and one at ES, of the contoured slices only. The slices that both
hold make the pair, so a slice that the reader counted in one phase alone is left out.
"""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.data.acdc import Patient
from pipeline.data.nifti import Volume, read_volume
from pipeline.evaluation.metrics import Scores, coverage, dice, mean
from pipeline.evaluation.patient import against_expert, attempt
from pipeline.measurements import MEASUREMENTS
from pipeline.networks.models import Models
from pipeline.types import LV, MYOCARDIUM, Analysis

COMPARED = ("lv_edv_ml", "lv_esv_ml", "lv_mass_g", "lv_ef_percent")


def _read_pair(folder: Path) -> Patient:
    images, labels = (
        [read_volume(folder / f"{folder.name}_{phase}{suffix}.nii.gz") for phase in ("ED", "ES")]
        for suffix in ("", "_gt")
    )
    starts = [round(each.image.affine[2, 3] / each.image.affine[2, 2]) for each in images]
    stop = min(start + len(each.pixels) for start, each in zip(starts, images, strict=True))

    def shared(volumes: list[Volume]) -> NDArray[np.float32]:
        parts = zip(starts, volumes, strict=True)
        return np.stack([each.pixels[max(starts) - start : stop - start] for start, each in parts])

    return Patient(
        folder=folder,
        info={},
        images=shared(images),
        labels=shared(labels).astype(np.uint8),
        spacing_mm=images[0].spacing_mm,
        slice_spacing_mm=images[0].slice_spacing_mm,
    )


def _score(patient: Patient, models: Models) -> Scores:
    found = attempt(patient.exam, models)
    scores = against_expert(found, patient.expert_values)
    if isinstance(found, Analysis):
        for name, phase, code in (
            ("cavity ED", 0, LV),
            ("cavity ES", 1, LV),
            ("myocardium", 0, MYOCARDIUM),
        ):
            scores[f"Dice, {name}"] = dice(
                found.labels[phase] == code, patient.labels[phase] == code
            )
    return scores


def _group_figures(rows: list[Scores]) -> Scores:
    measured = [row for row in rows if row["lv_ef_percent"] is not None]
    figures: Scores = {"patients": len(rows), "measured": len(measured)}
    for name in ("Dice, cavity ED", "Dice, cavity ES", "Dice, myocardium"):
        figures[name] = mean((row[name] for row in measured), 3)
    for key in COMPARED:
        pairs = [(row[key], row[f"expert_{key}"]) for row in measured]
        gaps = (a - b if key.endswith("percent") else 100 * (a / b - 1) for a, b in pairs)
        figures[f"{MEASUREMENTS[key].name}, bias"] = mean(gaps, 1)
        figures[f"{MEASUREMENTS[key].name}, held"] = coverage(measured, key)["held"]
    return figures


def score_sunnybrook(root: Path, models: Models) -> dict[str, Scores]:
    """By group. The bias of a volume or of mass is in percent, and that of EF in points."""
    groups = defaultdict(list)
    with (root / "patients.csv").open(encoding="utf-8-sig", newline="") as file:
        for entry in csv.DictReader(file):
            groups[entry["pathology"]].append(_score(_read_pair(root / entry["id"]), models))
    everyone = [row for rows in groups.values() for row in rows]
    return {name: _group_figures(rows) for name, rows in (groups | {"All": everyone}).items()}
