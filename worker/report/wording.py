"""Phrases that the PDF, the summary, the page and the terminal share."""

from typing import NamedTuple

from pipeline.measurements import FEATURES, MEASUREMENTS, PATTERNS, feature_text
from pipeline.types import Diagnosis, Result, Step


class Reason(NamedTuple):
    """One row of a step's sum."""

    name: str
    value: str
    average: str
    share: str


def impression(result: Result, own: str | None = None) -> str:
    """`own` is a reviewer's text. A result of the first release has only its findings."""
    findings = " ".join(f"{finding.message}." for finding in result.findings)
    return own or result.impression or findings or "No value is past a threshold."


def headline(diagnosis: Diagnosis, chosen: str | None = None) -> str:
    """`chosen` is the label that a reviewer put in place of the suggested one."""
    if chosen:
        return f"Reviewer's choice: {PATTERNS[chosen]} ({chosen})"
    return f"Suggested: {diagnosis.wording}" if diagnosis.label else diagnosis.wording.capitalize()


def limit_sources(result: Result) -> list[str]:
    """Of the findings, each once."""
    each = (source for finding in result.findings for source in finding.source.split("; "))
    return list(dict.fromkeys(each))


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


def odds(step: Step, diagnosis: Diagnosis) -> str:
    """The score as a chance and, where one feature decides the step, the cut-off in its unit."""
    chance = f"That is a chance of {step.probability:.1%}; the cut-off is 50%."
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
