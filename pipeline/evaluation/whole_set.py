"""The slower surveys: the cascade's variants, half stacks, strain by group, and ED and ES."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from pipeline.data.acdc import Patient
from pipeline.evaluation import cascades
from pipeline.evaluation.metrics import Scores
from pipeline.evaluation.motion import phase_choice, phase_counts
from pipeline.evaluation.patient import attempt, values_of
from pipeline.interpret.features import cone_features
from pipeline.measurements import PATTERNS
from pipeline.networks.models import Models
from pipeline.short_axis.outline import outline
from pipeline.stopwatch import Stopwatch
from pipeline.training.cascade_fit import FeatureRow, feature_row
from pipeline.types import LV, Cine, Exam

STRAINS = ("lv_circumferential_strain_percent", "lv_radial_strain_percent")
STACKS = ("intact", "no basal half", "no apical half")


@dataclass(frozen=True, kw_only=True)
class PatientSurvey:
    name: str
    group: str
    rows: dict[str, FeatureRow]
    """With the reported volumes and with the paper's cones; empty if a check withheld them."""
    loses_lv: dict[str, bool]
    strains: dict[str, float | None]
    phases: Scores


def halves(patient: Patient) -> tuple[Cine, Cine]:
    """The stack without the LV's basal half, and without its apical half."""
    cine, (cavity,) = patient.exam.short_axis, patient.drawn[LV][0].nonzero()
    cut = len(cavity) // 2
    return cine.sliced(slice(cavity[cut], None)), cine.sliced(slice(cavity[-cut]))


@torch.inference_mode()
def _rows(patient: Patient, models: Models) -> dict[str, FeatureRow]:
    if (row := feature_row(patient, models)) is None:
        return {}
    cones = cone_features(outline(patient.exam.short_axis, models, Stopwatch()))
    return {"reported": row, "cones": replace(row, features=row.features | cones)}


def survey(patient: Patient, models: Models) -> PatientSurvey:
    cines = (patient.exam.short_axis, *halves(patient))
    values = [values_of(attempt(Exam(short_axis=cine), models)) for cine in cines]
    return PatientSurvey(
        name=patient.name,
        group=patient.group or "",
        rows=_rows(patient, models),
        loses_lv={k: v["lv_ef_percent"] is None for k, v in zip(STACKS, values, strict=True)},
        strains={key: values[0][key] for key in STRAINS},
        phases=phase_choice(patient, models, 0),
    )


def _mean_and_spread(values: Iterable[float | None]) -> list[float] | None:
    known = [value for value in values if value is not None]
    return [round(float(f(known)), 1) for f in (np.mean, np.std)] if known else None


def summarise_surveys(surveyed: list[PatientSurvey]) -> dict[str, Any]:
    by_group = {group: [s for s in surveyed if s.group == group] for group in PATTERNS}
    groups = {group: members for group, members in by_group.items() if members}
    grouped = [s for s in surveyed if s.group in PATTERNS]
    summary: dict[str, Any] = {
        "lost_lv": {
            group: {
                "patients": len(members),
                **{k: sum(s.loses_lv[k] for s in members) for k in STACKS},
            }
            for group, members in (groups | {"all": surveyed}).items()
        },
        "phases": phase_counts(s.phases for s in surveyed),
        "strain": {
            group: {key: _mean_and_spread(s.strains[key] for s in members) for key in STRAINS}
            for group, members in groups.items()
        },
    }
    if min(map(len, by_group.values())) >= cascades.FOLDS:
        rows, cones = ([s.rows[kind] for s in grouped if s.rows] for kind in ("reported", "cones"))
        summary["cascade"] = cascades.compare(rows, cones, len(grouped))
    return summary
