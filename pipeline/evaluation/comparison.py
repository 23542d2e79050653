"""Two models on the same cases, from which neither has learnt."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import track
from scipy import stats

from pipeline.data.acdc import (
    ACCEPTED,
    CORRECTED,
    DatasetError,
    Patient,
    patient_folders,
    read_patient,
)
from pipeline.evaluation.evaluate import write_rows
from pipeline.evaluation.metrics import STRUCTURES, Scores, coverage, dice, mean
from pipeline.evaluation.patient import VALUES, against_expert, attempt
from pipeline.evaluation.tables import Table
from pipeline.measurements import MEASUREMENTS
from pipeline.networks.models import Models
from pipeline.types import Analysis

OWN = "own"
KINDS = {
    OWN: "cases with contours of their own",
    CORRECTED: "corrected cases (what was left untouched favours the model that drew it)",
    ACCEPTED: "cases accepted as they were (the model that drew them agrees by construction)",
}
MODELS = ("old", "new")


def held_out(patient: Patient, models: Sequence[Models]) -> list[int | None] | None:
    """For each model, the fold to score with. `None` is the whole model, if both can be whole.

    Five folds together do better than one, so both models are brought down to one if either is.
    """
    folds = [
        [
            fold
            for fold, seen in enumerate(each.folder.trained_on)
            if patient.fingerprint not in seen
        ]
        for each in models
    ]
    if not all(folds):
        return None
    if all(len(own) == len(m.folder.trained_on) for own, m in zip(folds, models, strict=True)):
        return [None] * len(models)
    shared = sorted(set.intersection(*map(set, folds)))
    return [(shared or own)[0] for own in folds]


def _scores(patient: Patient, models: Models) -> Scores:
    found = attempt(patient.exam, models)
    overlaps = {
        f"dice_{name}": dice(found.labels == code, patient.labels == code)
        if isinstance(found, Analysis)
        else None
        for name, code in STRUCTURES.items()
    }
    scores = against_expert(found, patient.expert_values) | overlaps
    for key in VALUES:
        value, drawn = scores[key], scores[f"expert_{key}"]
        scores[f"error_{key}"] = None if value is None or drawn is None else abs(value - drawn)
    return scores


def paired(
    old: Sequence[float | None], new: Sequence[float | None], *, more_is_better: bool
) -> Scores:
    """Means over the cases that both scored, and Student's 95% interval of the change."""
    both = np.array([old, new], float)
    before, after = both[:, np.isfinite(both).all(0)]
    decimals, changes = 3 if more_is_better else 1, after - before
    figures = {"old": mean(before, decimals), "new": mean(after, decimals), "cases": len(changes)}
    if len(changes) < 2:
        return figures | {"change_low": None, "change_high": None, "verdict": "too few cases"}
    reach = stats.t.ppf(0.975, len(changes) - 1) * stats.sem(changes)
    low, high = float(changes.mean() - reach), float(changes.mean() + reach)
    direction = "better" if (low > 0) == more_is_better else "worse"
    return figures | {
        "change_low": round(low, decimals),
        "change_high": round(high, decimals),
        "verdict": "no clear change" if low <= 0 <= high else direction,
    }


def _summary(cases: Sequence[Sequence[Scores]]) -> dict[str, Any]:
    by_model = dict(zip(MODELS, zip(*cases, strict=True), strict=True))
    keys = [*(f"dice_{name}" for name in STRUCTURES), *(f"error_{key}" for key in VALUES)]
    return {
        "cases": len(cases),
        "without_lv_ef": {
            name: sum(row["lv_ef_percent"] is None for row in rows)
            for name, rows in by_model.items()
        },
        "scores": {
            key: paired(
                [row[key] for row in by_model["old"]],
                [row[key] for row in by_model["new"]],
                more_is_better=key.startswith("dice"),
            )
            for key in keys
        },
        "intervals": {
            key: {
                f"{name}_{figure}": coverage(rows, key)[figure]
                for figure in ("held", "width")
                for name, rows in by_model.items()
            }
            for key in VALUES
        },
    }


def compare(data: Path, out: Path, old: Models, new: Models) -> dict[str, Any]:
    only, folders = cache(Models.only), patient_folders(data)
    cases, rows = defaultdict(list), []
    for patient in map(read_patient, track(folders, "Comparing")):
        if folds := held_out(patient, (old, new)):
            kind = patient.info["Contours"] if patient.signed else OWN
            scores = [
                _scores(patient, models if fold is None else only(models, fold))
                for models, fold in zip((old, new), folds, strict=True)
            ]
            cases[kind].append(scores)
            rows += [
                {"patient": patient.name, "contours": kind, "model": name, "fold": fold, **each}
                for name, fold, each in zip(MODELS, folds, scores, strict=True)
            ]
    if not rows:
        raise DatasetError(f"One of the models trained on every patient in {data}. Give it others.")
    summary = {
        "old": old.provenance,
        "new": new.provenance,
        "not_held_out": len(folders) - len(rows) // len(MODELS),
        "contours": {kind: _summary(cases[kind]) for kind in KINDS if kind in cases},
    }
    out.mkdir(parents=True, exist_ok=True)
    (out / "comparison.json").write_text(json.dumps(summary, indent=1) + "\n")
    write_rows(rows, out / "comparison.csv")
    return summary


def _named(key: str) -> str:
    kind, _, what = key.partition("_")
    if kind == "dice":
        return f"Dice, {what.upper() if len(what) == 2 else what}"
    return f"Error, {_measurement(what)}"


def _measurement(key: str) -> str:
    return f"{MEASUREMENTS[key].name} ({MEASUREMENTS[key].shown_unit})"


def _change(score: Scores) -> str:
    low, high = score["change_low"], score["change_high"]
    return "" if low is None else f"{low:+zg} to {high:+zg}"


def comparison_tables(summary: dict[str, Any]) -> Iterator[Table]:
    for kind, figures in summary["contours"].items():
        lost = figures["without_lv_ef"]
        yield (
            f"Dice and mean absolute error on {figures['cases']} {KINDS[kind]}.\n"
            f"The old model gives no LV EF for {lost['old']}, and the new one for {lost['new']}",
            ["", "Old", "New", "Cases", "Change (95%)", "Verdict"],
            [
                [_named(key), s["old"], s["new"], s["cases"], _change(s), s["verdict"]]
                for key, s in figures["scores"].items()
            ],
        )
        yield (
            "90% intervals: the share held, and median width",
            ["", "Old held", "New held", "Old width", "New width"],
            [[_measurement(key), *row.values()] for key, row in figures["intervals"].items()],
        )
