"""Measurements that deserve attention whatever the cascade suggests."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pipeline.measurements import MEASUREMENTS
from pipeline.types import Direction, Finding, Interval, Numbers, Range

SOURCE = "ACDC group criteria, in Zheng et al., Medical Image Analysis 2019, section 2.1"
OUTSIDE_RANGE = "outside_range"
PRESERVED_EF_PERCENT = 50
PRESERVED_EF_SOURCE = "The usual clinical limit of a preserved LV ejection fraction"


@dataclass(frozen=True)
class Threshold:
    code: str
    direction: Direction
    limit: float
    title: str


THRESHOLDS = {
    "lv_ef_percent": Threshold("low_lv_ef", "low", 40, "Low LV ejection fraction"),
    "rv_ef_percent": Threshold("low_rv_ef", "low", 40, "Low RV ejection fraction"),
    "lv_edv_ml_m2": Threshold("dilated_lv", "high", 100, "Dilated LV"),
    "rv_edv_ml_m2": Threshold("dilated_rv", "high", 110, "Dilated RV"),
    "lv_mass_g_m2": Threshold("high_lv_mass", "high", 110, "High LV mass"),
    "lv_max_wall_mm": Threshold("thick_wall", "high", 15, "Thick LV wall"),
}


@dataclass(frozen=True, kw_only=True)
class _Crossing:
    """A limit that a value, or part of its interval, lies past."""

    code: str
    direction: Direction
    sure: bool
    """The whole interval does."""
    by_value: bool
    rule: str
    source: str


def _crossings(
    key: str, value: float, interval: Interval, reference: Range | None
) -> Iterator[_Crossing]:
    if threshold := THRESHOLDS.get(key):
        high, limit = threshold.direction == "high", threshold.limit
        past = [(end >= limit) == high for end in interval]
        if any(past):
            rule = f"{limit} or more" if high else f"under {limit}"
            yield _Crossing(
                code=threshold.code,
                direction=threshold.direction,
                sure=all(past),
                by_value=(value >= limit) == high,
                rule=rule if all(past) else f"may be {rule}",
                source=SOURCE,
            )
    if reference and not reference.low <= value <= reference.high:
        yield _Crossing(
            code=OUTSIDE_RANGE,
            direction="low" if value < reference.low else "high",
            sure=interval[1] < reference.low or interval[0] > reference.high,
            by_value=True,
            rule=f"range {MEASUREMENTS[key].range_text(reference)}",
            source=reference.source,
        )
    elif key == "lv_ef_percent" and value < PRESERVED_EF_PERCENT:
        yield _Crossing(
            code="reduced_lv_ef",
            direction="low",
            sure=False,
            by_value=True,
            rule=f"under {PRESERVED_EF_PERCENT}",
            source=PRESERVED_EF_SOURCE,
        )


def _finding(key: str, value: float, interval: Interval | None, past: list[_Crossing]) -> Finding:
    m, first = MEASUREMENTS[key], past[0]
    gravest = max(past, key=lambda crossing: (crossing.sure, crossing.by_value))
    if not gravest.sure:
        title = f"Borderline {f'{gravest.direction} ' if gravest.by_value else ''}{m.phrase}"
    elif key in THRESHOLDS and THRESHOLDS[key].direction == gravest.direction:
        title = THRESHOLDS[key].title
    else:
        title = f"{gravest.direction.capitalize()} {m.phrase}"
    within = f", 90% interval {m.interval_text(interval)}" if interval else ""
    rules = "; ".join(crossing.rule for crossing in past)
    return Finding(
        code=first.code,
        message=f"{title}: {m.quantity(value)}{within} ({rules})",
        source="; ".join(crossing.source for crossing in past),
        borderline=not gravest.sure,
        measurement=key,
        direction=gravest.direction,
    )


def findings(
    values: Numbers, intervals: Mapping[str, Interval], ranges: Mapping[str, Range]
) -> tuple[Finding, ...]:
    """One for each measurement: abnormal if its whole interval lies past a limit."""
    found = []
    for key in dict.fromkeys([*THRESHOLDS, *ranges]):
        if (value := values.get(key)) is None:
            continue
        interval = intervals.get(key)
        if past := list(_crossings(key, value, interval or (value, value), ranges.get(key))):
            found.append(_finding(key, value, interval, past))
    return tuple(sorted(found, key=lambda finding: finding.borderline))
