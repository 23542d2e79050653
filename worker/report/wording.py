"""Phrases that the summary, the page and the terminal share."""

from pipeline.measurements import FEATURES, MEASUREMENTS, PATTERNS, feature_text
from pipeline.types import Diagnosis, Result, Step, Term


def headline(diagnosis: Diagnosis, chosen: str | None = None) -> str:
    """`chosen` is the label that a reviewer put in place of the suggested one."""
    if chosen:
        return f"Reviewer's choice: {PATTERNS[chosen]} ({chosen})"
    return f"Suggested: {diagnosis.wording}" if diagnosis.label else diagnosis.wording.capitalize()


def verdict(step: Step) -> str:
    return f"{step.probability:.0%}, {'matched' if step.matched else 'not matched'}"


def feature(term: Term, diagnosis: Diagnosis) -> str:
    value = feature_text(term.feature, term.value, indexed=diagnosis.indexed)
    return f"{FEATURES[term.feature]} {value}"


def push(term: Term) -> str:
    return f"{abs(term.push):.1f} {'for' if term.push > 0 else 'against'}"


def gist(result: Result) -> str:
    """The whole result in one line."""
    if refusal := result.refusal:
        return f"refused, {refusal.code}: {refusal.message}"
    ef, flags = result.lv["ef_percent"], ", ".join(flag.code for flag in result.flags)
    within = MEASUREMENTS["lv_ef_percent"].interval_text(result.intervals.get("lv_ef_percent"))
    given = "not given" if ef is None else f"{ef}%" + (within and f" ({within})")
    text = f"LV EF {given}, {result.diagnosis.wording}"
    return f"{text} (flags: {flags})" if flags else text
