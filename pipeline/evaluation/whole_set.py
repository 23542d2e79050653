"""What needs every patient, trained on or not: the cascade, the quality checks, strain by group."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from pipeline.data.acdc import Patient
from pipeline.evaluation import cascades
from pipeline.evaluation.patient import Scores, outcome, phase_choice, phase_counts
from pipeline.measurements import PATTERNS
from pipeline.networks.models import Models
from pipeline.quality import checks
from pipeline.short_axis.outline import outline
from pipeline.stopwatch import Stopwatch
from pipeline.training.cascade_fit import Row, feature_row
from pipeline.training.cases import run_case, two_phase_cine
from pipeline.types import LV, Cine, Refusal

STRAINS = ("lv_circumferential_strain_percent", "lv_radial_strain_percent")
STACKS = ("intact", "no basal half", "no apical half")


@dataclass(frozen=True, kw_only=True)
class Surveyed:
    name: str
    group: str
    row: Row | None
    outcome: str
    labelled: bool
    loses_lv: dict[str, bool]
    strains: dict[str, float | None]
    phases: Scores


def halves(patient: Patient) -> tuple[Cine, Cine]:
    """The stack without the LV's basal half, and without its apical half."""
    cine = two_phase_cine(patient)
    (cavity,) = (patient.labels[0] == LV).any(axis=(1, 2)).nonzero()
    cut = len(cavity) // 2
    apical, basal = (
        replace(cine, pixels=cine.pixels[:, kept], slice_positions_mm=cine.slice_positions_mm[kept])
        for kept in (slice(cavity[cut], None), slice(cavity[-cut]))
    )
    return apical, basal


@torch.inference_mode()
def _loses_lv(cine: Cine, models: Models) -> bool:
    try:
        checks.check_cine(cine)
        heart = outline(cine, models, Stopwatch())
        checks.check_heart(heart)
    except Refusal:
        return True
    return bool(checks.lv_faults(heart))


@torch.inference_mode()
def survey(patient: Patient, models: Models) -> Surveyed:
    case = run_case(two_phase_cine(patient), patient, models)
    values = case.analysis.result.values if case.analysis else {}
    losses = [values.get("lv_ef_percent") is None, *(_loses_lv(c, models) for c in halves(patient))]
    return Surveyed(
        name=patient.name,
        group=patient.group or "",
        row=feature_row(case.heart, patient, models) if case.heart else None,
        outcome=outcome(case),
        labelled=bool(case.analysis and case.analysis.result.diagnosis.label),
        loses_lv=dict(zip(STACKS, losses, strict=True)),
        strains={key: values.get(key) for key in STRAINS},
        phases=phase_choice(patient, models, 0),
    )


def _mean_and_spread(values: Iterable[float | None]) -> list[float] | None:
    known = [value for value in values if value is not None]
    return [round(float(f(known)), 1) for f in (np.mean, np.std)] if known else None


def summarise(surveyed: list[Surveyed], held_out: Collection[str]) -> dict[str, Any]:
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
        "all_phases": phase_counts(s.phases for s in surveyed),
        "flagged": {s.name: s.outcome for s in surveyed if s.outcome},
        "strain": {
            group: {key: _mean_and_spread(s.strains[key] for s in members) for key in STRAINS}
            for group, members in groups.items()
        },
    }
    if min(map(len, by_group.values())) >= cascades.FOLDS:
        rows = [s.row for s in grouped if s.row]
        withheld = {s.name for s in grouped if not s.labelled}
        summary["cascade"] = cascades.compare(rows, len(grouped), withheld, held_out)
    return summary
