"""The four logistic steps that suggest a pattern (Zheng 2019, section 3.6)."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from pipeline.measurements import FEATURES, feature_text
from pipeline.networks.models import Models
from pipeline.types import Diagnosis, Flag, Step, Term

CASCADES = "cascade.json"
UNMATCHED = "NOR"
RUNNER_UP_CHANCE = 0.2
"""Another label is named if the values, anywhere in their intervals, give it this chance."""
RANGE_MARGIN = 0.5
"""How far past the training range a feature may lie, as a share of that range's width."""


@dataclass(frozen=True, kw_only=True)
class Classifier:
    label: str
    coefficients: dict[str, float]
    intercept: float
    means: dict[str, float]
    """Of the patients that this step was fitted on."""

    def log_odds(self, features: Mapping[str, Any]) -> Any:
        return self.intercept + sum(
            weight * features[name] for name, weight in self.coefficients.items()
        )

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
        log_odds = float(self.log_odds(features))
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

    cones: bool = False
    """Whether it was fitted on the paper's truncated cones, and not on the reported volumes."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Cascade:
        classifiers = tuple(Classifier(**classifier) for classifier in stored["classifiers"])
        return cls(**{"cones": True, **stored, "classifiers": classifiers})

    def diagnose(
        self, features: Mapping[str, float], samples: Mapping[str, Any] | None = None
    ) -> tuple[Diagnosis, list[Flag]]:
        """`samples` are arrays of what some features could as well have been."""
        steps = [classifier.step(features) for classifier in self.classifiers]
        count = next((n for n, step in enumerate(steps, 1) if step.matched), None)
        label = steps[count - 1].label if count else UNMATCHED
        strange = self._out_of_range(features)
        if strange and not any(self._points_to(label, name, features[name]) for name in strange):
            message = (
                f"No pattern is suggested, because this heart is unlike any that the cascade "
                f"learnt from ({'; '.join(strange.values())}). It knows only five conditions."
            )
            return Diagnosis(indexed=self.indexed), [Flag("outside_training_range", message)]
        chances = self.chances({**features, **(samples or {})})
        other = max((each for each in chances if each != label), key=chances.__getitem__)
        diagnosis = Diagnosis(
            label=label,
            steps=tuple(steps[:count]),
            runner_up=other if chances[other] >= RUNNER_UP_CHANCE else None,
            indexed=self.indexed,
        )
        return diagnosis, []

    def chances(self, samples: Mapping[str, Any]) -> dict[str, float]:
        """Of each label: that its step matches, and no earlier one."""
        chances, unmatched = {}, 1.0
        for classifier in self.classifiers:
            matches = expit(classifier.log_odds(samples))
            chances[classifier.label] = float(np.mean(unmatched * matches))
            unmatched = unmatched * (1 - matches)
        return chances | {UNMATCHED: float(np.mean(unmatched))}

    def _out_of_range(self, features: Mapping[str, float]) -> dict[str, str]:
        strange = {}
        for name, value in features.items():
            low = min(group[name][0] for group in self.groups.values())
            high = max(group[name][-1] for group in self.groups.values())
            margin = RANGE_MARGIN * (high - low)
            if not low - margin <= value <= high + margin:
                own, least, most = (
                    feature_text(name, each, indexed=self.indexed) for each in (value, low, high)
                )
                strange[name] = f"{FEATURES[name]} is {own}, against {least} to {most}"
        return strange

    def _points_to(self, label: str, name: str, value: float) -> bool:
        """Whether a value lies beyond that pattern's patients, as seen from the unmatched ones."""
        usual, own = (np.median(self.groups[group][name]) for group in (UNMATCHED, label))
        return bool((value - own) * (own - usual) > 0)


def load_cascade(models: Models, *, indexed: bool) -> Cascade | None:
    """The one for volumes per square metre of body surface, or the one for plain volumes."""
    cascades = map(Cascade.from_json, json.loads(models.folder.part(CASCADES, models.fold) or "[]"))
    return next((cascade for cascade in cascades if cascade.indexed == indexed), None)
