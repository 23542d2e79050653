"""Counts and samples that add up over months, scanners and models, and the figures they give."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from db.audit.queries import Row

COMPARED = (
    "lv_ef_percent",
    "lv_edv_ml",
    "lv_esv_ml",
    "lv_mass_g",
    "rv_ef_percent",
    "rv_edv_ml",
    "rv_esv_ml",
)
"""They rest on the contours alone, so entering a height changes none of them."""
LIMITS_SD = 1.96
"""95% limits of agreement (Bland and Altman, 1986)."""


def _samples() -> array[float]:
    """Years of them are joined for each page, and arrays join and reach numpy by one copy."""
    return array("d")


def _percent(part: int, whole: int) -> float | None:
    return round(100 * part / whole, 1) if whole else None


def _rounded(value: Any) -> float:
    return round(float(value), 1) + 0.0


def _mean(samples: Any) -> float | None:
    return _rounded(np.mean(samples)) if len(samples) else None


class Change(NamedTuple):
    """A value that a reviewer changed and then signed."""

    machine_id: int
    signed_id: int
    machine: float
    signed: float


class _Summed:
    def add_up(self, other: Self) -> None:
        own = vars(self)
        for name, part in vars(other).items():
            own[name] += part

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        total = cls()
        for part in parts:
            total.add_up(part)
        return total


@dataclass
class Studies(_Summed):
    """What became of studies."""

    new: int = 0
    refused: int = 0
    turnaround_s: array[float] = field(default_factory=_samples)
    reanalysed: int = 0
    """Studies that another model had answered first."""
    reanalysed_refused: int = 0
    corrected: int = 0
    ef_corrections: array[float] = field(default_factory=_samples)
    unchanged: int = 0
    edited: int = 0
    rejected: int = 0
    suggested: int = 0
    """Of the decisions, those for which the machine had suggested a pattern."""
    agreed: int = 0

    def figures(self, *, with_reanalysed: bool) -> Row:
        studies = self.new + self.reanalysed * with_reanalysed
        refused = self.refused + self.reanalysed_refused * with_reanalysed
        reviewed = self.unchanged + self.edited + self.rejected
        turnaround_s = _rounded(np.median(self.turnaround_s)) if self.new else None
        return {
            "studies": studies,
            "refused": refused,
            "refused_percent": _percent(refused, studies),
            "median_turnaround_s": turnaround_s,
            "reanalysed": self.reanalysed,
            "corrected": self.corrected,
            "ef_corrected": len(self.ef_corrections),
            "mean_ef_correction": _mean(self.ef_corrections),
            "reviewed": reviewed,
            "accepted_unchanged": self.unchanged,
            "accepted_edited": self.edited,
            "rejected": self.rejected,
            "no_label": reviewed - self.suggested,
            "agreed": self.agreed,
            "agreement_percent": _percent(self.agreed, self.suggested),
        }


@dataclass
class Values(_Summed):
    """What became of one measurement."""

    first: array[float] = field(default_factory=_samples)
    """The machine's value for each new study."""
    unchanged: int = 0
    supplied: int = 0
    """Signed where the machine had given none."""
    differences: array[float] = field(default_factory=_samples)
    """Of each change: the machine's value less the signed one."""
    changes: list[Change] = field(default_factory=list)
    with_interval: int = 0
    in_interval: int = 0

    def add(self, change: Change, interval: tuple[float, float] | None) -> None:
        self.changes.append(change)
        self.differences.append(change.machine - change.signed)
        if interval:
            self.with_interval += 1
            self.in_interval += interval[0] <= change.signed <= interval[1]

    def drift(self) -> Row:
        return {
            "measured": len(self.first),
            "mean": _mean(self.first),
            "edited": len(self.changes),
            "bias": _mean(self.differences),
        }

    def figures(self) -> Row:
        differences = np.asarray(self.differences)
        low = high = None
        if len(differences) > 1:
            bias, spread = differences.mean(), LIMITS_SD * differences.std(ddof=1)
            low, high = _rounded(bias - spread), _rounded(bias + spread)
        return self.drift() | {
            "limit_low": low,
            "limit_high": high,
            "with_interval": self.with_interval,
            "in_interval": self.in_interval,
            "in_interval_percent": _percent(self.in_interval, self.with_interval),
            "unchanged": self.unchanged,
            "supplied": self.supplied,
        }


@dataclass
class Tally:
    studies: Studies = field(default_factory=Studies)
    values: dict[str, Values] = field(default_factory=lambda: {key: Values() for key in COMPARED})

    def add_up(self, other: Self) -> None:
        self.studies.add_up(other.studies)
        for key in COMPARED:
            self.values[key].add_up(other.values[key])
