"""Tells the reader what selection did: flags on the stack, and a reason for every series."""

from collections.abc import Iterator

from dicom_io.reading.frames import Contents
from dicom_io.selection.choice import MAX_OBLIQUITY, at_rest
from dicom_io.selection.loops import SAME_BEAT, Loop
from dicom_io.selection.stacks import MIRROR, SIMILAR_BEAT, Stack
from pipeline.types import Flag, SeriesNote

NEAR_SLICES = 3.5
MEASURED = "the short-axis cine"


def slices_of(loops: list[Loop]) -> str:
    names = sorted({loop.first.instance.series.name for loop in loops})
    return f"{len(loops)} slice(s) of {', '.join(names)}"


def replaced(stack: Stack, sweeps: list[Stack]) -> list[Loop]:
    """The earlier takes that gave way to the stack's."""
    used = [(n, sweep) for n, sweep in enumerate(sweeps) if set(sweep.loops) & set(stack.loops)]
    earlier = [old for n, new in used for old in sweeps[:n] if old.like_for_like(new)]
    return [loop for old in dict.fromkeys(earlier) for loop in old.loops if loop not in stack.loops]


def left_out(stack: Stack, sweeps: list[Stack]) -> list[Loop]:
    """The short-axis cine slices just past either end of the stack."""
    loops = [loop for sweep in filter(stack.same_view, sweeps) for loop in sweep.loops]
    middle_mm = stack.depths_mm[0] + stack.span_mm / 2
    past_mm = {s: abs(s.middle_mm @ stack.normal - middle_mm) - stack.span_mm / 2 for s in loops}
    return [s for s in loops if 0.5 <= round(past_mm[s] / stack.spacing_mm, 1) <= NEAR_SLICES]


def stack_flags(stack: Stack, loops: list[Loop], sweeps: list[Stack]) -> Iterator[Flag]:
    """`loops` are the stack's, as their images bore them out."""
    rates = [60_000 / pace_ms for loop in loops if (pace_ms := loop.beat_ms or loop.pace_ms)]
    if rates and min(rates) < SIMILAR_BEAT * max(rates):
        cause = f"The heart rate varies from {min(rates):.0f} to {max(rates):.0f} a minute between"
        yield Flag("heart_rate_varies", f"{cause} slices, as may their filling. Check the rhythm.")
    beats = [(s.beat_ms, s.gating.stated_ms) for s in loops if s.beat_ms and s.gating.stated_ms]
    if beat := next((pair for pair in beats if max(pair) > SAME_BEAT * min(pair)), None):
        cause = f"The trigger times give a beat of {beat[0]:.0f} ms, and the header {beat[1]:.0f}."
        yield Flag("heart_rate_disagrees", f"{cause} The trigger times were used.")
    if cut := [loop for loop in loops if len(loop.recording) > sum(map(len, loop.phases))]:
        cause = f"{slices_of(cut)} hold several beats, echoes or dynamics."
        yield Flag("one_of_several", f"{cause} One whole beat, of the first echo, was measured.")
    if len(counts := sorted({len(loop.phases) for loop in loops})) > 1:
        cause = f"The slices have {counts[0]} to {counts[-1]} phases"
        yield Flag("resampled_in_time", f"{cause}, so some were resampled in time.")
    if earlier := replaced(stack, sweeps):
        cause = f"{slices_of(earlier)} were acquired again"
        yield Flag("acquired_again", f"{cause}; the later images were used.")
    if unlike := [loop for loop in stack.ordered if not loop.protocol.repeats(stack.protocol)]:
        cause = f"{slices_of(unlike)} differ from the rest in sequence, protocol or contrast."
        yield Flag("mixed_sequences", f"{cause} Check their contours.")
    if near := left_out(stack, sweeps):
        cause = f"{slices_of(near)} next to the stack are incomplete, out of line or not at rest."
        yield Flag("slices_left_out", f"{cause} Volumes read low if the heart is in them.")
    if stack.protocol.called_special or stack.outpaces(sweeps):
        cause = "The series is named for stress, tagging or flow, or another has a far slower beat."
        yield Flag("maybe_not_at_rest", f"{cause} Check that it is a resting cine.")
    if stack.mirror is MIRROR:
        cause = "The stack was planned for an apex that points to the patient's right"
        yield Flag("right_sided_heart", f"{cause}, so there is no pattern, and no segments.")
    images = [copies for loop in stack.loops for copies in loop.phases]
    if any(len({f.instance.identity for f in copies}) > 1 for copies in images):
        cause = "Images arrived again with other patient details; the latest were used."
        yield Flag("identity_changed", f"{cause} Check the patient's identity.")
    if len({copies[-1].claim for copies in images}) < len(images):
        cause = "Different images share one instance UID, so viewers may misplace the results."
        yield Flag("reused_uid", f"{cause} Check the anonymiser.")


def _reason(sweep: Stack, resting: list[Stack]) -> str:
    if sweep.obliquity > MAX_OBLIQUITY:
        return "a cine, but not part of a short-axis stack"
    if sweep not in resting:
        return "a short-axis cine that may not be at rest: a faster heart rate, or named so"
    if sweep.fault:
        return f"an incomplete short-axis stack ({sweep.fault.code})"
    return "a short-axis stack that ranks lower: later, shorter, or a copy that is not corrected"


def series_notes(
    contents: Contents, sweeps: list[Stack], tried: list[Stack], chosen: Stack | None
) -> list[SeriesNote]:
    """Of the reasons that hold for a series, the last one here stands."""
    resting = at_rest(sweeps)
    of_loops = [
        *((sweep.loops, _reason(sweep, resting)) for sweep in sweeps),
        (replaced(chosen, sweeps) if chosen else [], "acquired again later, like for like"),
        *((s.loops, "a short-axis stack that was tried, and could not be measured") for s in tried),
        (chosen.loops if chosen else [], MEASURED),
    ]
    reasons = {d.series: "unreadable" for d in contents.damaged if d.series} | contents.passed_over
    reasons |= {frame.instance.series: "not a cine by its timing" for frame in contents.frames}
    reasons |= {series: why for loops, why in of_loops for loop in loops for series in loop.series}
    return [
        SeriesNote(**vars(series), used=reason == MEASURED, reason=reason)
        for series, reason in sorted(reasons.items(), key=lambda r: (r[0].number or 0, r[0].uid))
    ]
