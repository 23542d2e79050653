"""Chooses the stack to measure, and says of every series why it was used or passed over."""

from dicom_io.reading.frames import Contents, Series
from dicom_io.selection.loops import Loop
from dicom_io.selection.stacks import MUCH_LONGER, SIMILAR_BEAT, Stack, degrees_between
from pipeline.types import MIN_SLICES, Refusal, SeriesNote

MAX_OBLIQUITY = 62.0
"""Hearts lie up to about 45 degrees from the typical axis, and long-axis views near 90."""
SAME_VIEW_DEGREES = 20.0
USUAL_OBLIQUITY = 45.0
SPAN_RANGE_MM = (60.0, 85.0)
"""A stack shorter than the first hardly holds an adult's LV; one as long as the second does."""


def short_axis_stacks(stacks: list[Stack]) -> list[Stack]:
    """Those in the view that is most like a short axis, in order of acquisition."""
    possible = [s for s in stacks if s.obliquity <= MAX_OBLIQUITY and len(s.loops) >= 3]
    if not possible:
        return []

    def doubt(stack: Stack) -> tuple[bool, bool, float]:
        usual = stack.span_mm >= SPAN_RANGE_MM[0] and stack.obliquity <= USUAL_OBLIQUITY
        return len(stack.loops) < MIN_SLICES, not usual, stack.obliquity

    best = min(possible, key=doubt)
    return [s for s in possible if degrees_between(s.normal, best.normal) <= SAME_VIEW_DEGREES]


def _faster_than(stack: Stack, earlier: Stack) -> bool:
    """A few earlier slices of another protocol say too little about the resting rate."""
    one, other = stack.loops[0].protocol, earlier.loops[0].protocol
    comparable = len(earlier.loops) >= MIN_SLICES or (
        one.acquires_like(other) and one.name == other.name
    )
    beats = stack.beat_ms, earlier.beat_ms
    return comparable and bool(beats[0] and beats[1] and beats[0] < SIMILAR_BEAT * beats[1])


def _at_rest(short_axis: list[Stack]) -> list[Stack]:
    """Timing decides first, and names only among what is left. Originals come before copies."""
    calm = [
        s for n, s in enumerate(short_axis) if not any(_faster_than(s, e) for e in short_axis[:n])
    ]
    plainest = min(stack.loops[0].protocol.called_special for stack in calm)
    plain = [stack for stack in calm if stack.loops[0].protocol.called_special == plainest]
    return sorted(plain, key=lambda stack: stack.loops[0].protocol.derived)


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
    resting = _at_rest(candidates)
    longest = max(resting, key=lambda stack: stack.span_mm)
    usable = [s for s in resting if not s.fault() and MUCH_LONGER * s.span_mm > longest.span_mm]
    enough_mm = min(SPAN_RANGE_MM[1], max((s.span_mm - s.spacing_mm for s in usable), default=0))
    return next((stack for stack in usable if stack.span_mm > enough_mm - 1), longest)


def _reason(stack: Stack, short_axis: list[Stack]) -> str:
    if stack not in short_axis:
        return "a cine, but not part of a short-axis stack"
    if stack not in _at_rest(short_axis):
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
        note(stack.loops, _reason(stack, short_axis))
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
