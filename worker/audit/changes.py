"""A reviewer's correction in words, and what it did to the numbers. People count from 1."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import groupby
from typing import Any

from db.audit.queries import Row
from db.audit.tally import COMPARED
from pipeline.measurements import MEASUREMENTS
from pipeline.types import Analysed, Result

PHASES = {
    "ed_phase": ("ED", "lv", 0),
    "es_phase": ("ES", "lv", 1),
    "rv_ed_phase": ("the RV's ED", "rv", 0),
    "rv_es_phase": ("the RV's ES", "rv", 1),
}


def counted(count: float, noun: str) -> str:
    return f"{count:,g} {noun}{'' if count == 1 else 's'}"


def _numbered(noun: str, indices: Collection[int]) -> str:
    """Such as `phases 1, 2, 5 to 20`."""
    parts: list[str] = []
    for _, run in groupby(enumerate(sorted(indices)), lambda pair: pair[1] - pair[0]):
        numbers = [str(index + 1) for _, index in run]
        parts += [f"{numbers[0]} to {numbers[-1]}"] if len(numbers) > 2 else numbers
    return f"{noun}{'s' * (len(indices) > 1)} {', '.join(parts)}"


def _redrawn(images: list[Row]) -> str:
    """Slices that were redrawn in the same phases are named together."""
    phases_of, slices_of = defaultdict(set), defaultdict(set)
    for image in images:
        phases_of[image["slice"]].add(image["phase"])
    for index, phases in sorted(phases_of.items()):
        slices_of[frozenset(phases)].add(index)
    places = (
        f"{_numbered('slice', slices)} at {_numbered('phase', phases)}"
        for phases, slices in slices_of.items()
    )
    return f"Redrew the contours in {'; '.join(places)}."


def _planes(planes: list[Row]) -> str:
    return " ".join(
        f"Put the {plane['side'].upper()} valve plane at {plane['moment'].upper()} "
        f"{counted(round(plane['slices_above'], 2), 'slice')} from the basal end of the stack."
        for plane in planes
    )


WORDED: Mapping[str, Callable[[Any], str]] = {
    "restore": "Restored result {}.".format,
    "series": lambda places: f"Chose {len(places)} series to measure afresh.",
    "planes": _planes,
    "images": _redrawn,
    "overrule": lambda codes: " ".join(f"Overruled the fault {code}." for code in codes),
    "height_cm": "Entered a height of {:g} cm.".format,
    "weight_kg": "Entered a weight of {:g} kg.".format,
}


def what_changed(changes: Row, base: Result) -> Iterator[str]:
    """The page also sends phases that it leaves as they are."""
    for key, (name, side, index) in PHASES.items():
        if (phase := changes.get(key)) is not None and isinstance(base, Analysed):
            old = base.extremes(side)[index]
            if old != phase:
                yield f"Moved {name} from phase {old + 1} to {phase + 1}."
    yield from (words(changes[key]) for key, words in WORDED.items() if changes.get(key))


def effect(before: Result, after: Result) -> Iterator[str]:
    """On the main numbers, the suggested pattern and the flags, which say why a value went."""
    if after.refusal:
        yield f"It could not be measured: {after.refusal.message}"
        return
    if all(before.values[key] == after.values[key] for key in COMPARED):
        yield "No volume, mass or EF changed."
    for m in (MEASUREMENTS[key] for key in (*COMPARED, "body_surface_m2")):
        old, new = before.values[m.key], after.values[m.key]
        if old != new:
            ends = ("none" if v is None else f"{m.text(v)} {m.shown_unit}" for v in (old, new))
            change = "" if old is None or new is None else f" ({new - old:+.{m.decimals}f})"
            yield f"{m.name}: {' → '.join(ends)}{change}"
    if (labels := [each.diagnosis.label or "none" for each in (before, after)])[0] != labels[1]:
        yield f"Suggested pattern: {' → '.join(labels)}"
    for name, result, other in (("New flag", after, before), ("Flag gone", before, after)):
        codes = {flag.code for flag in other.flags}
        yield from (f"{name}: {flag.message}" for flag in result.flags if flag.code not in codes)
