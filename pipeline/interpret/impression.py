"""Gives a measured result its ranges, its findings, and a few sentences that sum them up."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pipeline.interpret.findings import OUTSIDE_RANGE, findings
from pipeline.interpret.ranges import ADULT_YEARS, ReferenceRange, ranges_for
from pipeline.measurements import MEASUREMENTS, SEGMENT_NAMES
from pipeline.types import Analysed, Result, Subject

SIZES = {"high": "dilated", "low": "small"}
WALLS = {"high": "thick", "low": "thin"}
ALWAYS_TOLD = (
    "lv_ef_percent",
    "lv_edv_ml_m2",
    "lv_mass_g_m2",
    "lv_max_wall_mm",
    "rv_ef_percent",
    "rv_edv_ml_m2",
)


def _only_its_interval(result: Result, key: str) -> bool:
    """Whether the value itself is past no limit."""
    return not findings({key: result.values[key]}, {}, result.ranges)


def _state(result: Result, key: str, words: dict[str, str] | None = None) -> str | None:
    """`None` if there is nothing to judge the value by."""
    if (finding := result.finding(key)) is None:
        return "within range" if key in result.ranges and result.values[key] is not None else None
    word = (words or {}).get(finding.direction or "", finding.direction)
    if not finding.borderline:
        return word
    return f"{'possibly' if _only_its_interval(result, key) else 'borderline'} {word}"


def _quantity(result: Result, key: str) -> str:
    """Per square metre if that is known, and with whatever qualifies its finding."""
    key = next(k for k in (f"{key}_m2", key) if result.values.get(k) is not None)
    value, reference = result.values[key], result.ranges.get(key)
    text = MEASUREMENTS[key].quantity(value)
    if value is None or result.finding(key) is None:
        return text
    within = ", within range" if reference and reference.low <= value <= reference.high else ""
    if _only_its_interval(result, key):
        return f"{text}{within}, but its interval crosses a threshold"
    return f"{text}{within}, but past a threshold" if within else text


def _judged(state: str | None, quantity: str) -> str:
    return f"{state} ({quantity})" if state else quantity


def _ventricle(result: Result, side: str) -> str:
    name, ef, edv = side.upper(), f"{side}_ef_percent", f"{side}_edv_ml"
    if result.values[ef] is None or result.values[edv] is None:
        return f"The {name} could not be measured."
    function = f"{name} ejection fraction is {_judged(_state(result, ef), _quantity(result, ef))}"
    size, volume = _state(result, f"{edv}_m2", SIZES), _quantity(result, edv)
    if size is None:
        return f"{function}, and {name} EDV is {volume}."
    subject = f"the {name}" if result.finding(f"{edv}_m2") else f"{name} size"
    return f"{function}, and {subject} is {size} (EDV {volume})."


def _muscle(result: Result) -> str:
    if result.values["lv_mass_g"] is None:
        return ""
    mass = f"LV mass is {_judged(_state(result, 'lv_mass_g_m2'), _quantity(result, 'lv_mass_g'))}"
    if not result.finding("lv_max_wall_mm"):
        return f"{mass}."
    state, segment = _state(result, "lv_max_wall_mm", WALLS), result.thickest_segment
    place = "" if segment is None else f", {SEGMENT_NAMES[segment]}"
    return f"{mass}, and the wall is {state} (up to {_quantity(result, 'lv_max_wall_mm')}{place})."


def _listed(phrases: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def _others(result: Result) -> str:
    rest = [
        f"{MEASUREMENTS[finding.measurement].phrase} is {finding.direction}"
        for finding in result.findings
        if finding.measurement and finding.measurement not in ALWAYS_TOLD and not finding.borderline
    ]
    return f"Also, {_listed(rest)}." if rest else ""


def _in_a_child(result: Result) -> list[str]:
    by_threshold = any(finding.code != OUTSIDE_RANGE for finding in result.findings)
    return [
        "The thresholds are those of adults." if by_threshold else "",
        "" if result.ranges else "No reference range applies at this age.",
    ]


def _impression(result: Result, limits: Iterable[str]) -> str:
    """It grades nothing as mild or severe: no checked source gives such grades."""
    if result.values["lv_ef_percent"] is None and result.values["rv_ef_percent"] is None:
        return "Neither ventricle could be measured."
    indexed = result.values["body_surface_m2"] is not None
    sentences = (
        _ventricle(result, "lv"),
        _muscle(result),
        _ventricle(result, "rv"),
        _others(result),
        "" if indexed else "Size and mass are not judged without height and weight.",
        *limits,
    )
    return " ".join(filter(None, sentences))


def impression_by_thresholds(result: Result) -> str:
    """For a result that was stored with no impression, ranges or intervals."""
    by_site = [f"{f.message}." for f in result.findings if f.code == OUTSIDE_RANGE]
    judged = replace(result, findings=findings(result.values, {}, {}))
    note = "An earlier version measured this, and gave no intervals or reference ranges."
    return _impression(judged, [*by_site, note])


def interpreted(result: Analysed, site: Iterable[ReferenceRange], subject: Subject) -> Analysed:
    ranges = ranges_for(site, subject)
    judged = replace(
        result, ranges=ranges, findings=findings(result.values, result.intervals, ranges)
    )
    child = subject.age_years is not None and subject.age_years < ADULT_YEARS
    return replace(judged, impression=_impression(judged, _in_a_child(judged) if child else ()))
