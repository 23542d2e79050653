"""Tells the reader what selection did: flags on the stack, and a reason for every series."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from dicom_io.reading.frames import Contents, Series
from dicom_io.selection.choice import MAX_OBLIQUITY, at_rest
from dicom_io.selection.loops import SAME_BEAT, Loop
from dicom_io.selection.stacks import Stack
from pipeline.types import Flag, SeriesNote

VARYING_RATE = 1.25
"""The fastest slice's heart rate over the slowest's."""


def slices_of(loops: Collection[Loop]) -> str:
    names = sorted({loop.first.instance.series.name for loop in loops})
    return f"{len(loops)} slice(s) of {', '.join(names)}"


def _timing_flags(loops: list[Loop]) -> Iterator[tuple[str, str]]:
    rates = [60_000 / loop.pace_ms for loop in loops if loop.pace_ms]
    if rates and max(rates) > VARYING_RATE * min(rates):
        cause = f"The heart rate varies from {min(rates):.0f} to {max(rates):.0f} a minute between"
        yield (
            "heart_rate_varies",
            f"{cause} slices, so they may not show the same filling. Check the rhythm.",
        )
    beats = [(s.beat_ms, s.gating.stated_ms) for s in loops if s.beat_ms and s.gating.stated_ms]
    if beat := next((pair for pair in beats if max(pair) > SAME_BEAT * min(pair)), None):
        cause = f"The trigger times give a beat of {beat[0]:.0f} ms, and the header {beat[1]:.0f}."
        yield "heart_rate_disagrees", f"{cause} The trigger times were used."
    if cut := [loop for loop in loops if loop.surplus]:
        cause = f"{slices_of(cut)} hold several beats, echoes or dynamics."
        yield "one_of_several", f"{cause} One whole beat, of the first echo, was measured."
    if len(counts := sorted({len(loop.phases) for loop in loops})) > 1:
        cause = f"The slices have {counts[0]} to {counts[-1]} phases"
        yield "resampled_in_time", f"{cause}, so some were resampled in time."


def _source_flags(stack: Stack, beside: Collection[Loop]) -> Iterator[tuple[str, str]]:
    if stack.replaced:
        cause = f"{slices_of(stack.replaced)} were acquired again"
        yield "acquired_again", f"{cause}; the later images were used."
    if unlike := [loop for loop in stack.ordered if not loop.protocol.repeats(stack.protocol)]:
        cause = f"{slices_of(unlike)} differ from the rest in sequence, protocol or contrast."
        yield "mixed_sequences", f"{cause} Check their contours."
    if beside:
        cause = (
            f"{slices_of(beside)} lie next to the stack, but are incomplete, out of line with it"
        )
        yield (
            "slices_left_out",
            f"{cause} or not at rest. Volumes read low if the heart is in them.",
        )
    if stack.protocol.called_special:
        cause = "The series' name speaks of stress, tagging or flow."
        yield "maybe_not_at_rest", f"{cause} Check that it is a resting cine."
    if stack.right_sided:
        cause = "The stack was planned for an apex that points to the patient's right"
        yield "right_sided_heart", f"{cause}, so there is no pattern, and no segments."
    images = [copies for loop in stack.loops for copies in loop.phases]
    if any(len({f.instance.identity for f in copies}) > 1 for copies in images):
        cause = "Images arrived again with other patient details; the latest were used."
        yield "identity_changed", f"{cause} Check the patient's identity."
    if max(Counter(copies[-1].claim for copies in images).values()) > 1:
        cause = "Different images share one instance UID, so viewers may misplace the results."
        yield "reused_uid", f"{cause} Check the anonymiser."


def stack_flags(stack: Stack, loops: list[Loop], beside: Collection[Loop]) -> tuple[Flag, ...]:
    return tuple(Flag(*flag) for flag in (*_timing_flags(loops), *_source_flags(stack, beside)))


def _reason(stack: Stack, resting: list[Stack]) -> str:
    if stack.obliquity > MAX_OBLIQUITY:
        return "a cine, but not part of a short-axis stack"
    if stack not in resting:
        return "a short-axis cine that may not be at rest: a faster heart rate, or named so"
    if stack.fault:
        return f"an incomplete short-axis stack ({stack.fault.code})"
    return "a short-axis stack that ranks lower: later, shorter, or a copy that is not corrected"


def series_notes(
    contents: Contents,
    loops: list[Loop],
    stacks: list[Stack],
    tried: list[Stack],
    chosen: Stack | None,
) -> list[SeriesNote]:
    reasons: dict[Series, str] = {d.series: "unreadable" for d in contents.damaged if d.series}
    reasons |= contents.passed_over
    reasons |= {frame.instance.series: "not a cine by its timing" for frame in contents.frames}

    def note(noted: Iterable[Loop], reason: str) -> None:
        reasons.update({series: reason for loop in noted for series in loop.series})

    note(loops, "a repeat that is incomplete")
    resting = at_rest(stacks)
    for stack in stacks:
        note(stack.loops, _reason(stack, resting))
    for stack in stacks:
        note(stack.replaced, "acquired again later, like for like")
    for stack in tried:
        note(stack.loops, "a short-axis stack that was tried, and could not be measured")
    note(used := chosen.loops if chosen else (), "the short-axis cine")
    measured = {series for loop in used for series in loop.series}
    return [
        SeriesNote(**vars(series), used=series in measured, reason=reason)
        for series, reason in sorted(reasons.items(), key=lambda r: (r[0].number or 0, r[0].uid))
    ]
