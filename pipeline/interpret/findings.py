"""Measurements that deserve attention whatever the cascade suggests."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pipeline.measurements import MEASUREMENTS
from pipeline.types import Finding, Interval, Numbers

SOURCE = "ACDC group criteria, in Zheng et al., Medical Image Analysis 2019, section 2.1"

LOW = (
    ("low_lv_ef", "lv_ef_percent", 40, "Low LV ejection fraction"),
    ("low_rv_ef", "rv_ef_percent", 40, "Low RV ejection fraction"),
)
HIGH = (
    ("dilated_lv", "lv_edv_ml_m2", 100, "Dilated LV"),
    ("dilated_rv", "rv_edv_ml_m2", 110, "Dilated RV"),
    ("high_lv_mass", "lv_mass_g_m2", 110, "High LV mass"),
    ("thick_wall", "lv_max_wall_mm", 15, "Thick LV wall"),
)


@dataclass(frozen=True, kw_only=True)
class ReferenceRange:
    """A site's own range for one measurement. None ships with the product."""

    measurement: str
    low: float
    high: float
    source: str
    sex: str | None = None


def _name(key: str) -> str:
    """Within a sentence."""
    name = MEASUREMENTS[key].name
    return name if name[1].isupper() else name[0].lower() + name[1:]


def _stated(key: str, value: float, interval: Interval | None) -> str:
    m = MEASUREMENTS[key]
    within = f", 90% interval {m.interval_text(interval)}" if interval else ""
    return f"{m.text(value)} {m.shown_unit}{within}"


def threshold_findings(values: Numbers, intervals: Mapping[str, Interval]) -> list[Finding]:
    """Abnormal if the whole interval lies past the limit, and borderline if part of it does."""
    findings = []
    for rules, high in ((LOW, False), (HIGH, True)):
        for code, key, limit, title in rules:
            if (value := values[key]) is None:
                continue
            past = [(end >= limit) == high for end in intervals.get(key, (value,))]
            if any(past):
                rule = f"{limit} or more" if high else f"under {limit}"
                stated, sure = _stated(key, value, intervals.get(key)), all(past)
                way = ("high " if high else "low ") if (value >= limit) == high else ""
                title = title if sure else f"Borderline {way}{_name(key)}"
                message = f"{title}: {stated} ({rule if sure else f'may be {rule}'})"
                findings.append(
                    Finding(code=code, message=message, source=SOURCE, borderline=not sure)
                )
    return findings


def ranges_for(ranges: Iterable[ReferenceRange], sex: str | None) -> dict[str, ReferenceRange]:
    """The range of each measurement; one for the patient's sex wins over one for both."""
    fitting = [r for r in ranges if r.sex in (None, sex)]
    return {r.measurement: r for r in sorted(fitting, key=lambda r: r.sex is not None)}


def range_findings(
    values: Numbers, intervals: Mapping[str, Interval], ranges: Mapping[str, ReferenceRange]
) -> list[Finding]:
    findings = []
    for key, reference in ranges.items():
        if (value := values[key]) is None:
            continue
        low, high = intervals.get(key, (value, value))
        if low < reference.low or high > reference.high:
            sure = high < reference.low or low > reference.high
            message = (
                f"{MEASUREMENTS[key].name if sure else f'Borderline {_name(key)}'}: "
                f"{_stated(key, value, intervals.get(key))} "
                f"(site range {reference.low:g} to {reference.high:g})"
            )
            findings.append(
                Finding(
                    code="outside_range",
                    message=message,
                    source=reference.source,
                    borderline=not sure,
                )
            )
    return findings
