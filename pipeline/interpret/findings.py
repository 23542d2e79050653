"""Measurements that deserve attention whatever the cascade suggests."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pipeline.measurements import MEASUREMENTS
from pipeline.types import Finding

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


def threshold_findings(values: Mapping[str, float | None]) -> list[Finding]:
    findings = []
    for rules, high in ((LOW, False), (HIGH, True)):
        for code, key, limit, title in rules:
            value, measurement = values[key], MEASUREMENTS[key]
            if value is not None and (value >= limit) == high:
                rule = f"{limit} or more" if high else f"under {limit}"
                message = f"{title}: {measurement.text(value)} {measurement.shown_unit} ({rule})"
                findings.append(Finding(code=code, message=message, source=SOURCE))
    return findings


def ranges_for(ranges: Iterable[ReferenceRange], sex: str | None) -> dict[str, ReferenceRange]:
    """The range of each measurement; one for the patient's sex wins over one for both."""
    fitting = [r for r in ranges if r.sex in (None, sex)]
    return {r.measurement: r for r in sorted(fitting, key=lambda r: r.sex is not None)}


def range_findings(
    values: Mapping[str, float | None], ranges: Mapping[str, ReferenceRange]
) -> list[Finding]:
    findings = []
    for key, reference in ranges.items():
        value, measurement = values[key], MEASUREMENTS[key]
        if value is not None and not reference.low <= value <= reference.high:
            message = (
                f"{measurement.name}: {measurement.text(value)} {measurement.shown_unit} "
                f"(site range {reference.low:g} to {reference.high:g})"
            )
            findings.append(Finding(code="outside_range", message=message, source=reference.source))
    return findings
