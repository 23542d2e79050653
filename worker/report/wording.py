"""Phrases that the PDF, the summary, the page and the terminal share."""

from collections.abc import Iterable
from typing import NamedTuple

from pipeline.interpret.impression import impression_by_thresholds
from pipeline.measurements import FEATURES, MEASUREMENTS, PATTERNS, feature_text
from pipeline.types import Diagnosis, Result, Step


class Reason(NamedTuple):
    """One row of a step's sum."""

    name: str
    value: str
    average: str
    share: str


def impression(result: Result, own: str | None = None) -> str:
    """`own` is a reviewer's text."""
    return own or result.impression or impression_by_thresholds(result)


def headline(diagnosis: Diagnosis, chosen: str | None = None) -> str:
    """`chosen` is the label that a reviewer put in place of the suggested one."""
    if chosen:
        return f"Reviewer's choice: {PATTERNS[chosen]} ({chosen})"
    return f"Suggested: {diagnosis.wording}" if diagnosis.label else diagnosis.wording.capitalize()


def _each_once(sources: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(part for source in sources for part in source.split("; ")))


def limit_sources(result: Result) -> list[str]:
    return _each_once(finding.source for finding in result.findings)


def range_sources(result: Result) -> list[str]:
    return _each_once(reference.source for reference in result.ranges.values())


def signed(score: float) -> str:
    return f"{score:+.2f}".replace("-", "\N{MINUS SIGN}") if score else "0.00"


def verdict(step: Step) -> str:
    return (
        "reaches the cut-off of 0: matched"
        if step.matched
        else "under the cut-off of 0: not matched"
    )


def reasons(step: Step, diagnosis: Diagnosis) -> list[Reason]:
    """The start, each feature's share, and their sum."""

    def text(feature: str, value: float) -> str:
        return feature_text(feature, value, indexed=diagnosis.indexed)

    shares = [
        Reason(
            FEATURES[term.feature],
            text(term.feature, term.value),
            text(term.feature, term.average),
            signed(term.share),
        )
        for term in step.terms
    ]
    total = Reason(f"Score, {verdict(step)}", "", "", signed(step.score))
    return [Reason("Start", "", "", signed(step.start)), *shares, total]


def _chance(step: Step) -> str:
    """A model of a hundred patients is never certain."""
    if not 0.01 <= step.probability <= 0.99:
        return "over 99%" if step.matched else "under 1%"
    return f"{step.percent}%"


def odds(step: Step, diagnosis: Diagnosis) -> str:
    """The score as a chance and, where one feature decides the step, the cut-off in its unit."""
    chance = f"That is a chance of {_chance(step)}; the cut-off is 50%."
    if len(step.terms) != 1 or not (term := step.terms[0]).coefficient:
        return chance
    limit = feature_text(
        term.feature, -step.intercept / term.coefficient, indexed=diagnosis.indexed
    )
    side = "above" if term.coefficient > 0 else "below"
    return f"{chance} {FEATURES[term.feature]} matches {side} {limit}."


def gist(result: Result) -> str:
    """The whole result in one line."""
    if refusal := result.refusal:
        return f"refused, {refusal.code}: {refusal.message}"
    ef, flags = result.lv["ef_percent"], ", ".join(flag.code for flag in result.flags)
    within = MEASUREMENTS["lv_ef_percent"].interval_text(result.intervals.get("lv_ef_percent"))
    given = "not given" if ef is None else f"{ef}%" + (within and f" ({within})")
    text = f"LV EF {given}, {result.diagnosis.wording}"
    return f"{text} (flags: {flags})" if flags else text
