"""The words and numbers of each section, in the order of the SCMR's 2022 reporting guideline."""

from collections.abc import Sequence
from typing import Any

from pipeline.measurements import (
    MEASUREMENTS,
    PATTERNS,
    REGIONS,
    SEGMENT_NAMES,
    SEGMENTAL,
    WALL_MOTION,
    basis_notes,
)
from pipeline.types import Analysed, Subject
from worker.report import wording
from worker.report.change import Previous, changes

Scores = Sequence[str | None] | None
METHOD = (
    "Short-axis cine, contoured by neural networks{corrected}. Volumes are sums of discs{below}, "
    "with papillary muscles and trabeculae in the cavity. Mass is at end-diastole (ED), at "
    "1.05 g/mL. Body surface area is by Mosteller's formula.{diameters} Nothing but this cine is "
    "assessed: no valve, atrium, tissue or finding outside the heart."
)
DIAMETERS = " Diameters run from mid-septum to the lateral wall, on the last basal slice."
MARKS = (
    "A value is low or high if its whole interval lies past a limit. It is borderline if it lies "
    "outside its range and its interval reaches back in, or if its interval crosses a threshold. "
    "Thresholds are fixed, so a value can be past one and within its range. An LV EF under 50% is "
    "at least borderline."
)


def _cells(result: Analysed, key: str) -> list[str]:
    if (m := MEASUREMENTS.get(key)) is None:
        return [""] * 4
    value = result.values.get(key)
    reference = None if value is None else result.ranges.get(key)
    interval = m.interval_text(result.intervals.get(key))
    return [m.text(value), interval, m.range_text(reference), result.mark(key)]


def values(result: Analysed) -> list[list[Any]]:
    """A row for each LV measurement, with the RV's beside it. The EF leads."""
    rows = []
    for m in sorted(MEASUREMENTS.values(), key=lambda m: m.field != "ef_percent"):
        keys = m.key, f"rv_{m.field}"
        given = any(result.values.get(key) is not None for key in keys)
        main = m.field in ("ef_percent", "edv_ml", "esv_ml", "mass_g")
        if m.group == "lv" and m.unit != "ms" and (given or main):
            name = m.name.removeprefix("LV ")
            heading = f"{name[0].upper()}{name[1:]} ({m.shown_unit})"
            rows.append([heading, *(_cells(result, key) for key in keys)])
    return rows


def thickest(result: Analysed) -> str:
    if result.thickest_segment is None or result.values["lv_max_wall_mm"] is None:
        return ""
    return f"The wall is thickest in the {SEGMENT_NAMES[result.thickest_segment]} segment."


def wall_motion(scores: Scores) -> list[str]:
    """The reviewer's scores in a sentence, if there are any."""
    if not scores or not any(scores):
        return []
    lead = "Wall motion, as the reviewer scored it:"
    if len(set(scores)) == 1:
        return [f"{lead} {scores[0]} in all {len(scores)} segments."]
    scored = list(zip(SEGMENT_NAMES, scores, strict=True))
    parts = [
        f"{score} in {', '.join(names)}"
        for score in reversed(WALL_MOTION[1:])
        if (names := [name for name, own in scored if own == score])
    ]
    if normal := scores.count(WALL_MOTION[0]):
        parts.append(f"normal in {normal} of {len(scores)} segments")
    if unscored := scores.count(None):
        parts.append(f"{unscored} not scored")
    return [f"{lead} {'; '.join(parts)}."]


def segments(result: Analysed, scores: Scores) -> list[dict[str, Any]]:
    rows = []
    for index, name in enumerate(SEGMENT_NAMES):
        score = scores[index] if scores else None
        measured = [
            SEGMENTAL[key].text(result.segments[key][index])
            for key in ("thickening_percent", "thickness_mm")
        ]
        cells = [f"{index + 1}. {name.capitalize()}", score or "not scored", *measured]
        rows.append({"cells": cells, "abnormal": score in WALL_MOTION[1:]})
    return rows


def change(result: Analysed, previous: Previous | None) -> dict[str, Any] | None:
    if previous is None or not (found := changes(result, previous.result)):
        return None
    rows = [
        {
            "cells": [
                each.measurement.name,
                *map(each.measurement.quantity, (each.before, each.now)),
                each.difference,
                each.verdict,
            ],
            "exceeds": bool(each.exceeds),
        }
        for each in found
    ]
    note = "A change exceeds the intervals if the two studies' 90% intervals do not overlap."
    if previous.result.provenance.get("model") != result.provenance.get("model"):
        note += " Another model measured the earlier study."
    return {"since": previous.name, "rows": rows, "note": note}


def change_in_brief(result: Analysed, previous: Previous | None) -> list[str]:
    if previous is None or not (found := changes(result, previous.result)):
        return []
    told: dict[str, list[str]] = {}
    for each in found:
        if each.exceeds or each.measurement.key == "lv_ef_percent":
            told.setdefault(each.verdict, []).append(f"{each.measurement.phrase} {each.difference}")
    parts = [
        f"{', '.join(own)} ({'each ' * (len(own) > 1)}{verdict})" for verdict, own in told.items()
    ]
    return [f"Since {previous.name}: {'; '.join(parts)}."] if parts else []


def basis(result: Analysed, subject: Subject) -> str:
    """What this patient's values and ranges rest on."""
    unknown = [
        name for name, fact in (("sex", subject.sex), ("age", subject.age_years)) if fact is None
    ]
    whom = " that any adult could have" if "age" in unknown else " at this age"
    widest = f"With {' and '.join(unknown)} unknown, the ranges are the widest{whom}."
    return " ".join([*([widest] if unknown and result.ranges else []), *basis_notes(result)])


def method(result: Analysed, *, corrected: bool) -> list[str]:
    """A result of the first release has no valve plane, diameters or marks."""
    paragraphs = [
        METHOD.format(
            corrected=", with a reviewer's corrections" if corrected else "",
            below=" below the valve plane" if result.bases else "",
            diameters=DIAMETERS if "lv_edd_mm" in result.values else "",
        ),
        *([MARKS] if result.impression else []),
    ]
    if sources := "; ".join(wording.range_sources(result)):
        paragraphs.append(f"Ranges are by sex and age, from: {sources}.")
    if others := [each for each in wording.limit_sources(result) if each not in sources]:
        paragraphs.append(f"Other limits: {'; '.join(others)}.")
    return paragraphs


def steps(result: Analysed) -> list[dict[str, Any]]:
    return [
        {
            "title": f"Step {position}: {PATTERNS[step.label]}?",
            "rows": wording.reasons(step, result.diagnosis),
            "odds": wording.odds(step, result.diagnosis),
        }
        for position, step in enumerate(result.diagnosis.steps, 1)
    ]


def dispersion(result: Analysed) -> list[list[str]]:
    rows = []
    for region in REGIONS:
        keys = (f"saliency_{moment}_{region}" for moment in ("ed", "es"))
        texts = (MEASUREMENTS[key].text(result.values.get(key)) for key in keys)
        rows.append([f"{region.capitalize()} wall", *texts])
    return rows
