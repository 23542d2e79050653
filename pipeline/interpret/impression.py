"""Gives a measured result its ranges, its findings, and a few sentences that sum them up."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pipeline.interpret.findings import findings
from pipeline.interpret.ranges import ReferenceRange, ranges_for
from pipeline.measurements import MEASUREMENTS, SEGMENT_NAMES
from pipeline.types import Analysed, Subject

SIZES = {"high": "dilated", "low": "small"}
ALWAYS_TOLD = (
    "lv_ef_percent",
    "lv_edv_ml_m2",
    "lv_mass_g_m2",
    "lv_max_wall_mm",
    "rv_ef_percent",
    "rv_edv_ml_m2",
)


def _state(result: Analysed, key: str, words: dict[str, str] | None = None) -> str | None:
    """`None` if there is nothing to judge the value by."""
    if finding := result.finding(key):
        word = (words or {}).get(finding.direction or "", finding.direction)
        return f"borderline {word}" if finding.borderline else word
    return "within range" if key in result.ranges and result.values[key] is not None else None


def _quantity(result: Analysed, key: str) -> str:
    """Per square metre if that is known."""
    key = next(k for k in (f"{key}_m2", key) if result.values.get(k) is not None)
    return MEASUREMENTS[key].quantity(result.values[key])


def _judged(state: str | None, quantity: str) -> str:
    return f"{state} ({quantity})" if state else quantity


def _ventricle(result: Analysed, side: str) -> str:
    name, ef, edv = side.upper(), f"{side}_ef_percent", f"{side}_edv_ml"
    if result.values[ef] is None or result.values[edv] is None:
        return f"The {name} could not be measured."
    function = f"{name} ejection fraction is {_judged(_state(result, ef), _quantity(result, ef))}"
    size, volume = _state(result, f"{edv}_m2", SIZES), _quantity(result, edv)
    if size is None:
        return f"{function}, and its EDV is {volume}."
    subject = "the cavity" if result.finding(f"{edv}_m2") else "its size"
    return f"{function}, and {subject} is {size} (EDV {volume})."


def _muscle(result: Analysed) -> str:
    if result.values["lv_mass_g"] is None:
        return ""
    mass = f"LV mass is {_judged(_state(result, 'lv_mass_g_m2'), _quantity(result, 'lv_mass_g'))}"
    if not result.finding("lv_max_wall_mm"):
        return f"{mass}."
    state = _state(result, "lv_max_wall_mm", {"high": "thick", "low": "thin"})
    segment = result.thickest_segment
    place = "" if segment is None else f", {SEGMENT_NAMES[segment]}"
    return f"{mass}, and the wall is {state} (up to {_quantity(result, 'lv_max_wall_mm')}{place})."


def _listed(phrases: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def _others(result: Analysed) -> str:
    rest = [
        f"{MEASUREMENTS[finding.measurement].phrase} is {finding.direction}"
        for finding in result.findings
        if finding.measurement and finding.measurement not in ALWAYS_TOLD and not finding.borderline
    ]
    return f"Also, {_listed(rest)}." if rest else ""


def _limits(result: Analysed) -> str:
    if not result.ranges:
        return "No reference range applies at this age."
    if result.values["body_surface_m2"] is None:
        return "Size and mass are not judged without height and weight."
    return ""


def impression(result: Analysed) -> str:
    """It grades nothing as mild or severe: no checked source gives such grades."""
    if result.values["lv_ef_percent"] is None and result.values["rv_ef_percent"] is None:
        return "Neither ventricle could be measured."
    sentences = (
        _ventricle(result, "lv"),
        _muscle(result),
        _ventricle(result, "rv"),
        _others(result),
        _limits(result),
    )
    return " ".join(filter(None, sentences))


def interpreted(result: Analysed, site: Iterable[ReferenceRange], subject: Subject) -> Analysed:
    ranges = ranges_for(site, subject)
    judged = replace(
        result, ranges=ranges, findings=findings(result.values, result.intervals, ranges)
    )
    return replace(judged, impression=impression(judged))
