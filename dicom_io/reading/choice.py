"""Chooses the stack to measure, and says of every series why it was used or passed over."""

from dataclasses import dataclass

from dicom_io.reading.frames import Contents, Series
from dicom_io.reading.loops import Loop
from dicom_io.reading.stacks import SIMILAR_BEAT, Stack, degrees_between
from pipeline.types import MIN_SLICES, Refusal

MAX_OBLIQUITY = 62.0
"""Hearts lie up to about 45 degrees from the typical axis, and long-axis views near 90."""
SAME_VIEW_DEGREES = 20.0
MUCH_LONGER = 1.5


@dataclass(frozen=True, kw_only=True)
class SeriesNote:
    uid: str
    number: int | None
    description: str
    used: bool
    reason: str


def short_axis_stacks(stacks: list[Stack]) -> list[Stack]:
    """Those in the view that is most like a short axis, the most plainly a resting cine first."""
    possible = [s for s in stacks if s.obliquity <= MAX_OBLIQUITY and len(s.loops) >= 3]
    if not possible:
        return []
    best = min(possible, key=lambda s: (len(s.loops) < MIN_SLICES, s.obliquity))
    same_view = [s for s in possible if degrees_between(s.normal, best.normal) <= SAME_VIEW_DEGREES]
    return sorted(
        same_view, key=lambda s: (s.loops[0].protocol.called_special, s.loops[0].protocol.derived)
    )


def _at_rest(stack: Stack, first: Stack) -> bool:
    if stack.loops[0].protocol.called_special > first.loops[0].protocol.called_special:
        return False
    return not (stack.beat_ms and first.beat_ms) or stack.beat_ms >= SIMILAR_BEAT * first.beat_ms


def choose(stacks: list[Stack]) -> Stack:
    """The first complete stack or, to be refused, the fullest. No stress cine stands in."""
    if not stacks:
        raise Refusal("no_cine", "The study holds no cine. Send a short-axis cine of the heart.")
    candidates = short_axis_stacks(stacks)
    if not candidates:
        raise Refusal(
            "no_short_axis_cine",
            "The study has cines, but no stack of them in short axis. "
            "Send the short-axis stack, from base to apex.",
        )
    resting = [stack for stack in candidates if _at_rest(stack, candidates[0])]
    longest = max(resting, key=lambda stack: stack.span_mm)
    usable = (s for s in resting if not s.fault() and MUCH_LONGER * s.span_mm > longest.span_mm)
    return next(usable, longest)


def _reason(stack: Stack, chosen: Stack | None, short_axis: list[Stack]) -> str:
    if stack not in short_axis:
        return "a cine, but not part of a short-axis stack"
    if not _at_rest(stack, chosen or short_axis[0]):
        return "a short-axis cine that may not be at rest: a faster heart rate, or named so"
    if fault := stack.fault():
        return f"an incomplete short-axis stack ({fault.code})"
    return "a short-axis stack of another protocol or heart rate than the first complete one"


def series_notes(contents: Contents, stacks: list[Stack], chosen: Stack | None) -> list[SeriesNote]:
    reasons: dict[Series, str] = {d.series: "unreadable" for d in contents.damaged if d.series}
    reasons |= contents.passed_over
    reasons |= {frame.instance.series: "not a cine by its timing" for frame in contents.frames}

    def note(loops: list[Loop], reason: str) -> None:
        reasons.update({loop.series: reason for loop in loops})

    short_axis = short_axis_stacks(stacks)
    for stack in stacks:
        note(stack.spare, "a repeat that is incomplete, or does not fit the stack")
        note(stack.replaced, "acquired again later, like for like")
        note(stack.loops, _reason(stack, chosen, short_axis))
    used = chosen.loops if chosen else []
    note(used, "the short-axis cine")
    return [
        SeriesNote(
            uid=series.uid,
            number=series.number,
            description=series.description,
            used=any(loop.series == series for loop in used),
            reason=reason,
        )
        for series, reason in sorted(reasons.items(), key=lambda r: (r[0].number or 0, r[0].uid))
    ]
