"""Fits a `Calibration` on patients, each seen by networks that did not learn from them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.data.acdc import Patient
from pipeline.geometry.heart import Heart
from pipeline.geometry.valve import SIDES
from pipeline.measurements import SEGMENTAL
from pipeline.networks.calibration import UNCALIBRATED_SLICES, Calibration, OpenBase, Spread
from pipeline.networks.models import Models
from pipeline.quality.checks import trusted_labels
from pipeline.quality.intervals import COVERAGE, NORMAL_QUANTILE, Doubt, doubts
from pipeline.quality.open_base import base_signs
from pipeline.short_axis.chambers import Chambers, Phases
from pipeline.short_axis.outline import outline_chambers
from pipeline.stopwatch import Stopwatch
from pipeline.training.logistic import fit_logistic
from pipeline.types import Refusal

MIN_PATIENTS = 40
"""With fewer, too few lie outside a 90% interval to place its ends."""
SLICE_SIGNS = {"lv": ("segmenter", "size", "doubt"), "rv": ("segmenter", "size", "filling")}
LV_FILLING = -20.0
"""A slice that grows by a fifth while the LV empties is an atrium, unless its wall is clear.
This is set and not fitted, because only three of ACDC's LV slices grow at all."""
BASE_SIGNS = ("above_ed_mm", "above_es_mm", "rv_at_es", "lv_at_es", "slenderness")
CAUGHT = (0.85, 0.97, 0.97)
"""Of stacks that lack one, two and three slices, the share whose intervals make room for them."""
REFUSED_INTACT, REFUSED_WITHOUT_TWO = 0.01, 0.75
"""At most these shares are refused, of intact stacks and of those that lack two slices."""
BASE_FACTORS = (1.0, 1.5, 2.0, 2.5)


@dataclass(frozen=True, kw_only=True)
class Unseen:
    """A patient, with the chambers that the fold which never saw them has found."""

    patient: Patient
    models: Models
    chambers: Chambers
    phases: Phases


@dataclass(frozen=True, kw_only=True)
class Placed:
    """The same, once the valve planes are placed."""

    patient: Patient
    heart: Heart
    base_signs: list[dict[str, float] | None]
    """Of the intact stack, then without one, two and three basal slices."""


def fit_slices(cases: Sequence[Unseen]) -> Calibration:
    """How far the signs in a basal image can be believed."""
    fitted = {}
    for side, codes in SIDES.items():
        rows, counted = [], []
        for case in (case for case in cases if case.chambers.base_first):
            signs, firsts = case.chambers.signs(side), case.patient.drawn[codes[-1]].argmax(1)
            for phase, index in np.ndindex(signs["size"].shape):
                rows.append({name: float(sign[phase, index]) for name, sign in signs.items()})
                counted.append(index >= firsts[phase])
        fitted[side] = (
            UNCALIBRATED_SLICES
            if all(counted)
            else fit_logistic(rows, counted, SLICE_SIGNS[side], inverse_penalty=1)
        )
    fitted["lv"] = replace(
        fitted["lv"], coefficients={"filling": LV_FILLING, **fitted["lv"].coefficients}
    )
    return Calibration(slices=fitted)


def place_valves(case: Unseen, calibration: Calibration) -> Placed:
    def signs(missing: int) -> dict[str, float] | None:
        try:
            cine = case.patient.without_base(missing).short_axis
            chambers, phases = outline_chambers(cine, case.models, Stopwatch())
            return base_signs(chambers.heart(phases, calibration, case.models.framing))
        except Refusal:
            return None

    heart = case.chambers.heart(case.phases, calibration, case.models.framing)
    cut = [signs(missing) for missing in range(1, len(CAUGHT) + 1)]
    return Placed(patient=case.patient, heart=heart, base_signs=[base_signs(heart), *cut])


def _fit_open_base(cases: Sequence[Placed]) -> OpenBase:
    intact, *cut = (
        [signs for signs in stacks if signs]
        for stacks in zip(*(case.base_signs for case in cases), strict=True)
    )
    lacking = cut[0] + cut[1]
    answers = [False] * len(intact) + [True] * len(lacking)
    score = fit_logistic(intact + lacking, answers, BASE_SIGNS, inverse_penalty=1)
    usual, *scores = ([score(signs) for signs in stacks] for stacks in (intact, *cut))
    caught = [
        float(np.quantile(each, 1 - share)) for each, share in zip(scores, CAUGHT, strict=True)
    ]
    # The interval opens over a short stretch, so that it does not jump with a small change.
    knots = [caught[0] - float(np.std(usual)) / 4, *caught]
    return OpenBase(
        score=score,
        scores=np.maximum.accumulate(knots).tolist(),
        refused_from=max(
            float(np.quantile(usual, 1 - REFUSED_INTACT, method="higher")),
            float(np.quantile(scores[1], 1 - REFUSED_WITHOUT_TWO)),
        ),
    )


def _needed(doubt: Doubt, truth: float, base: float) -> float:
    """The least `Spread.contours` with which the interval holds the truth."""
    error = truth - doubt.value
    reach, side = (doubt.unseen[1], doubt.above) if error > 0 else (-doubt.unseen[0], doubt.below)
    left = (
        max(abs(error) - reach, 0) ** 2 - (base * side) ** 2 - (NORMAL_QUANTILE * doubt.plane) ** 2
    )
    return math.sqrt(max(left, 0)) / doubt.scale


def least_spread(pairs: Sequence[tuple[Doubt, float]], base: float) -> Spread:
    """Split conformal: the narrowest with this `base` that holds 90% of new patients."""
    rank = min(math.ceil((len(pairs) + 1) * COVERAGE), len(pairs)) - 1
    return Spread(contours=sorted(_needed(*pair, base) for pair in pairs)[rank], base=base)


def fit_spread(pairs: Sequence[tuple[Doubt, float]]) -> Spread:
    """Each candidate holds 90% of new patients, and the best scoring one is kept.

    The score is Winkler's: an interval's width, plus a penalty for how far it misses.
    """

    def score(spread: Spread) -> float:
        low, high = np.transpose([doubt.interval(spread) for doubt, _ in pairs])
        truths = np.array([truth for _, truth in pairs])
        missed = np.abs(truths - truths.clip(low, high))
        return float(np.mean(high - low + 2 / (1 - COVERAGE) * missed))

    return min((least_spread(pairs, base) for base in BASE_FACTORS), key=score)


def segment_margins(cases: Sequence[tuple[Patient, Heart]]) -> dict[str, float]:
    errors = defaultdict(list)
    for patient, heart in cases:
        if heart.base_first and heart.ed_phase == 0:
            expert = replace(heart, labels=patient.labels).wall_segments()
            for key, found in heart.wall_segments().items():
                errors[key].append(np.abs(found - expert[key]))
    margins = {key: float(np.nanquantile(each, COVERAGE)) for key, each in errors.items()}
    return {key: round(margin, SEGMENTAL[key].decimals) for key, margin in margins.items()}


def trusted_doubts(heart: Heart, calibration: Calibration) -> dict[str, Doubt]:
    trusted = trusted_labels(heart)[0]
    sides = [side for side, codes in SIDES.items() if codes[-1] in trusted]
    return doubts(heart, sides, calibration)


def fit_intervals(cases: Sequence[Placed], slices: Calibration) -> Calibration:
    calibration = replace(
        slices,
        open_base=_fit_open_base(cases),
        spacing_mm=max(case.patient.slice_spacing_mm for case in cases),
        tilt=float(np.quantile([case.heart.ed_wall.tilt for case in cases], COVERAGE)),
        segment_margins=segment_margins([(case.patient, case.heart) for case in cases]),
        patients=len(cases),
    )
    pairs = defaultdict(list)
    for case in cases:
        truths = case.patient.expert_values
        for key, doubt in trusted_doubts(case.heart, calibration).items():
            if key in truths:
                pairs[key].append((doubt, truths[key]))
    spreads = {key: fit_spread(each) for key, each in pairs.items() if len(each) >= len(cases) / 2}
    return replace(calibration, spreads=spreads)
