"""The four logistic steps that suggest a pattern (Zheng 2019, section 3.6)."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from scipy.special import expit

from pipeline.measurements import FEATURES
from pipeline.networks.model_folder import ModelFolder
from pipeline.types import Diagnosis, Flag, Step, Term

UNMATCHED = "NOR"
CLOSE_CALL = 0.2
"""A step is close when its probability is within this of one half."""
RANGE_MARGIN = 0.5
"""How far past the training range a feature may lie, as a share of that range's width."""


@dataclass(frozen=True, kw_only=True)
class Classifier:
    label: str
    coefficients: dict[str, float]
    intercept: float
    means: dict[str, float]
    """Of the patients that this step was fitted on."""

    def step(self, features: Mapping[str, float]) -> Step:
        terms = tuple(
            Term(
                feature=name,
                value=features[name],
                coefficient=coefficient,
                contribution=coefficient * features[name],
                push=coefficient * (features[name] - self.means[name]),
            )
            for name, coefficient in self.coefficients.items()
        )
        log_odds = self.intercept + sum(term.contribution for term in terms)
        return Step(
            label=self.label,
            terms=terms,
            intercept=self.intercept,
            probability=float(expit(log_odds)),
            matched=log_odds >= 0,
        )


@dataclass(frozen=True, kw_only=True)
class Cascade:
    indexed: bool
    classifiers: tuple[Classifier, ...]
    groups: dict[str, dict[str, list[float]]]
    """Minimum, quartiles and maximum of each feature, in each training group."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Cascade":
        classifiers = tuple(Classifier(**classifier) for classifier in stored["classifiers"])
        return cls(indexed=stored["indexed"], classifiers=classifiers, groups=stored["groups"])

    def diagnose(self, features: Mapping[str, float]) -> tuple[Diagnosis, list[Flag]]:
        if strange := self._out_of_range(features):
            message = (
                f"No pattern is suggested, because this heart is unlike any that the cascade "
                f"learnt from ({'; '.join(strange)}). It knows only five conditions."
            )
            return Diagnosis(indexed=self.indexed), [Flag("outside_training_range", message)]
        steps = [classifier.step(features) for classifier in self.classifiers]
        matched = [step.matched for step in steps]
        taken = steps[: matched.index(True) + 1] if any(matched) else steps
        closest = min(range(len(taken)), key=lambda i: abs(taken[i].probability - 0.5))
        runner_up = None
        if abs(taken[closest].probability - 0.5) <= CLOSE_CALL:
            runner_up = self._label([m != (i == closest) for i, m in enumerate(matched)])
        diagnosis = Diagnosis(
            label=self._label(matched),
            steps=tuple(taken),
            runner_up=runner_up,
            indexed=self.indexed,
        )
        return diagnosis, []

    def _label(self, matched: list[bool]) -> str:
        return self.classifiers[matched.index(True)].label if any(matched) else UNMATCHED

    def _out_of_range(self, features: Mapping[str, float]) -> list[str]:
        strange = []
        for name, value in features.items():
            low = min(group[name][0] for group in self.groups.values())
            high = max(group[name][-1] for group in self.groups.values())
            margin = RANGE_MARGIN * (high - low)
            if not low - margin <= value <= high + margin:
                strange.append(f"{FEATURES[name]} is {value:.3g}, against {low:.3g} to {high:.3g}")
        return strange


def load_cascade(folder: ModelFolder, *, indexed: bool) -> Cascade:
    """The one for volumes per square metre of body surface, or the one for plain volumes."""
    cascades = map(Cascade.from_json, json.loads(folder.read("cascade.json")))
    return next(cascade for cascade in cascades if cascade.indexed == indexed)
