"""How two revisions of a study differ."""

from collections.abc import Iterable
from dataclasses import dataclass

from db.audit.queries import Row
from pipeline.measurements import (
    MEASUREMENTS,
    PATTERNS,
    SEGMENT_NAMES,
    SEGMENTAL,
    Measurement,
)
from pipeline.types import Analysed, Interval, Result


@dataclass(frozen=True, kw_only=True)
class Difference:
    key: str
    name: str
    unit: str
    before: float | None
    after: float | None
    change: float | None
    intervals: tuple[Interval | None, Interval | None] = (None, None)

    @property
    def differs(self) -> bool:
        return self.before != self.after


@dataclass(frozen=True, kw_only=True)
class Comparison:
    facts: dict[str, tuple[str, str]]
    """All but the numbers, in words, before and after."""
    values: list[Difference]
    """Each measurement that either revision has."""
    segments: list[Difference]
    """Only those that differ."""


def _difference(
    m: Measurement,
    name: str,
    values: tuple[float | None, float | None],
    intervals: tuple[Interval | None, Interval | None] = (None, None),
) -> Difference:
    before, after = values
    change = None if before is None or after is None else m.rounded(after - before)
    return Difference(
        key=m.key,
        name=name,
        unit=m.shown_unit,
        before=before,
        after=after,
        change=change,
        intervals=intervals,
    )


def _facts(result: Result) -> dict[str, str]:
    label = result.diagnosis.label
    phases = {
        f"{side.upper()} phases": "ED {}, ES {}".format(*(n + 1 for n in result.extremes(side)))
        if isinstance(result, Analysed)
        else ""
        for side in ("lv", "rv")
    }
    return {
        "Refusal": result.refusal.message if result.refusal else "",
        "Impression by rule": result.impression,
        "Suggested pattern": f"{PATTERNS[label]} ({label})" if label else "",
        "Findings": "\n".join(finding.message for finding in result.findings),
        "Flags": "\n".join(flag.message for flag in result.flags),
        **phases,
        "Model": result.provenance.get("model", "")[:12],
        "Software": result.provenance.get("software", ""),
    }


def predecessor(revision: Row, ids: Iterable[int]) -> int:
    """The one that it corrects, or the one made before it. The first has only itself."""
    own: int = revision["id"]
    return revision["corrects"] or max((n for n in ids if n < own), default=own)


def compare(before: Result, after: Result) -> Comparison:
    old, new = _facts(before), _facts(after)
    values = [
        _difference(m, m.name, pair, (before.intervals.get(key), after.intervals.get(key)))
        for key, m in MEASUREMENTS.items()
        if (pair := (before.values.get(key), after.values.get(key))) != (None, None)
    ]
    segments = [
        _difference(m, f"{m.name}, {name}", (one, other))
        for key, m in SEGMENTAL.items()
        for name, one, other in zip(
            SEGMENT_NAMES, before.segments.get(key, ()), after.segments.get(key, ()), strict=False
        )
        if one != other
    ]
    facts = {name: (old[name], new[name]) for name in old if old[name] or new[name]}
    return Comparison(facts=facts, values=values, segments=segments)
