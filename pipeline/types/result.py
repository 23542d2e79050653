"""The result document: `result.json`, field for field. SQL stores the same.

A field that is added gets a default, so that every stored result still opens.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

Numbers = Mapping[str, float | None]
Interval = tuple[float, float]
Curve = tuple[float, ...]
Direction = Literal["low", "high"]
GROUPS = ("lv", "rv", "body", "saliency")


@dataclass(frozen=True)
class Flag:
    """Something the reader should know, such as why a value is missing."""

    code: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Term:
    feature: str
    value: float
    coefficient: float
    contribution: float
    """`coefficient x value`: its part of the step's log-odds."""
    push: float
    """The same, counted from the mean training patient: its sign is the way it pushed."""

    @property
    def share(self) -> float:
        """Its push, as people are shown it."""
        return round(self.push, 2) + 0.0

    @property
    def average(self) -> float:
        """The value of the mean training patient."""
        return self.value - self.push / self.coefficient if self.coefficient else self.value


@dataclass(frozen=True, kw_only=True)
class Step:
    label: str
    terms: tuple[Term, ...]
    intercept: float
    probability: float
    matched: bool

    @property
    def score(self) -> float:
        """The log-odds, rounded down, so that as shown it is 0 or more only if the step matched."""
        log_odds = self.intercept + sum(term.contribution for term in self.terms)
        return math.floor(100 * log_odds) / 100

    @property
    def percent(self) -> float:
        """The probability, rounded down for the same reason."""
        return math.floor(1000 * self.probability) / 10

    @property
    def start(self) -> float:
        """The mean training patient's score. It takes up the rounding, so the sum is exact."""
        return round(self.score - sum(term.share for term in self.terms), 2) + 0.0


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """A suggested pattern, not a finding. Without a label, a flag says why."""

    label: str | None = None
    steps: tuple[Step, ...] = ()
    runner_up: str | None = None
    """Set only when the call was close."""
    indexed: bool = False
    """Whether the volumes in the steps are per square metre of body surface."""
    wording: str = ""
    scope: str = ""


@dataclass(frozen=True, kw_only=True)
class Range:
    """Where healthy people of the patient's sex and age lie, both limits included."""

    low: float
    high: float
    source: str


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A measurement past a threshold or outside its range, whatever the cascade suggests."""

    code: str
    message: str
    source: str
    borderline: bool = False
    """The value's interval straddles the limit. Otherwise all of it lies past the limit."""
    measurement: str | None = None
    direction: Direction | None = None


@dataclass(frozen=True, kw_only=True)
class SeriesNote:
    """Why a series was used or passed over."""

    uid: str
    number: int | None
    description: str
    used: bool
    reason: str


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How the heart lies in the cine. Phases and slices count from 0."""

    slices: int
    phases: int
    ed_phase: int
    es_phase: int
    base_first: bool
    clockwise: bool | None
    """Whether the anterior wall follows the septum clockwise in the images, if that is known."""
    trusted_labels: tuple[int, ...]
    """The structures whose contours passed the quality checks: 1 RV, 2 myocardium, 3 LV."""
    closed: bool = True
    """Whether the first phase follows the last. Prospective gating stops before the beat's end."""


@dataclass(frozen=True, kw_only=True)
class KeySlice:
    """The basal slice whose doubt matters most to a ventricle's EF."""

    slice: int
    phase: int
    moment: str
    """`ED` or `ES`."""
    chance: float
    """That a reader would count it."""
    ef_with_percent: float
    ef_without_percent: float


@dataclass(frozen=True, kw_only=True)
class VentricleBase:
    """Where a ventricle ends."""

    ed_phase: int
    es_phase: int
    plane_mm: Curve = ()
    """By phase: the valve plane, from the middle of the most basal slice toward the apex."""
    cut_ml: Mapping[str, Curve] = field(default_factory=dict)
    """For `cavity` and `myocardium`, by phase: the reported volume less the labelled voxels'."""
    key_slice: KeySlice | None = None


@dataclass(frozen=True, kw_only=True)
class _Document:
    format: Literal[1] = 1
    notice: str
    status: str
    refusal: Flag | None
    flags: tuple[Flag, ...] = ()
    impression: str = ""
    """The findings in a few sentences, made by rule. A reviewer's own text is not here."""
    findings: tuple[Finding, ...] = ()
    cine: object
    lv: Numbers
    rv: Numbers
    body: Numbers
    saliency: Numbers
    intervals: Mapping[str, Interval] = field(default_factory=dict)
    """By measurement: where the value of one of ACDC's readers lies in nine of ten patients."""
    ranges: Mapping[str, Range] = field(default_factory=dict)
    """By measurement: its reference range for this patient."""
    thickest_segment: int | None = None
    """The AHA segment of the thickest wall, counted from 0."""
    bases: Mapping[str, VentricleBase] = field(default_factory=dict)
    """For `lv` and `rv`."""
    segment_margins: Mapping[str, float] = field(default_factory=dict)
    """By segmental measurement: nine in ten segments lie this close to an ACDC reader's."""
    withheld: Mapping[str, str] = field(default_factory=dict)
    """By segmental measurement: why it is never given."""
    segments: Mapping[str, tuple[float | None, ...]]
    """For each segmental measurement, the 16 AHA segments."""
    curves: Mapping[str, Curve | tuple[Curve, ...]] = field(default_factory=dict)
    """Series whose last axis is the phase."""
    features: Numbers
    diagnosis: Diagnosis
    provenance: Mapping[str, str]
    """Which software and models ran, on which device, at which precision."""
    series: tuple[SeriesNote, ...] = ()
    timings_s: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def values(self) -> Numbers:
        """Every measurement under its full name, such as `lv_ef_percent`."""
        groups = ((group, getattr(self, group)) for group in GROUPS)
        return {f"{group}_{name}": v for group, numbers in groups for name, v in numbers.items()}

    def finding(self, key: str) -> Finding | None:
        return next((finding for finding in self.findings if finding.measurement == key), None)

    def mark(self, key: str) -> str:
        """Of a measurement: `low`, `borderline`, `high`, or empty if it has no finding."""
        if (finding := self.finding(key)) is None:
            return ""
        return "borderline" if finding.borderline else finding.direction or ""


@dataclass(frozen=True, kw_only=True)
class Analysed(_Document):
    """A study that was measured. A value that cannot be trusted is null, and a flag says why."""

    status: Literal["analysed"] = "analysed"
    refusal: None = None
    cine: Layout

    def extremes(self, side: str) -> tuple[int, int]:
        """The ED and ES at which `lv` or `rv` was measured."""
        where = self.bases.get(side, self.cine)
        return where.ed_phase, where.es_phase

    @property
    def measured_phases(self) -> dict[int, str]:
        """With their names: ED and ES, then the RV's own if it has any."""
        names = dict(zip(self.extremes("lv"), ("ED", "ES"), strict=True))
        for phase, name in zip(self.extremes("rv"), ("RV ED", "RV ES"), strict=True):
            if self.rv["edv_ml"] is not None:
                names.setdefault(phase, name)
        return names


@dataclass(frozen=True, kw_only=True)
class Refused(_Document):
    """A study that could not be measured. Every value is null."""

    status: Literal["refused"] = "refused"
    refusal: Flag
    cine: Mapping[str, None] = field(
        default_factory=lambda: dict.fromkeys(("slices", "phases", "ed_phase", "es_phase"))
    )


Result = Analysed | Refused
