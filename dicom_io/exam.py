"""The files of one study in, an `Exam` out."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

from dicom_io.reading.frames import Contents, SourceFile, read_frames
from dicom_io.selection.assemble import assemble
from dicom_io.selection.choice import choose, series_notes
from dicom_io.selection.long_axis import long_axis_loops
from dicom_io.selection.loops import Loop, find_loops
from dicom_io.selection.stacks import Stack, build_stacks
from pipeline.types import Exam, Refusal, SeriesNote

MAX_LOOPS = 600


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What a set of files holds: an exam, or the reason why it holds none."""

    exam: Exam | Refusal
    series: tuple[SeriesNote, ...] = ()
    used_paths: tuple[Path, ...] = ()
    """The files of the exam, with copies and earlier takes; after a refusal, of every cine."""
    cine_file: SourceFile | None = None
    """One to file a refusal beside; `None` if there is no DICOM cine."""
    timings_s: Mapping[str, float] = field(default_factory=dict)


def read_exam(paths: Iterable[Path], only_series: Collection[str] | None = None) -> Reading:
    """Later paths count as later arrivals. `only_series` are those that a reviewer chose."""
    contents, stacks, chosen, long_axis = Contents(), [], None, []
    exam: Exam | Refusal
    try:
        contents = read_frames(paths)
        loops = _cine_loops(contents)
        stacks = build_stacks(
            [loop for loop in loops if only_series is None or loop.series.uid in only_series]
        )
        chosen = _whole_stack(stacks, contents)
        long_axis = long_axis_loops(loops, chosen)
        exam = assemble(chosen, long_axis)
    except Refusal as refusal:
        exam = refusal
    used = [loop for s in ([chosen] if chosen else stacks) for loop in (*s.loops, *s.replaced)]
    frames = (frame for loop in used + long_axis for copies in loop.phases for frame in copies)
    return Reading(
        exam=exam,
        series=tuple(
            note
            if only_series is None or note.uid in only_series
            else replace(note, reason="not among the series that the reviewer chose")
            for note in series_notes(contents, stacks, chosen)
        ),
        used_paths=tuple(sorted({frame.instance.path for frame in frames})),
        cine_file=stacks[0].loops[0].first.instance if stacks else None,
    )


def _cine_loops(contents: Contents) -> list[Loop]:
    loops = find_loops(contents.frames)
    if len(loops) > MAX_LOOPS:
        message = f"The study has {len(loops)} cine slices; the limit is {MAX_LOOPS}."
        raise Refusal("too_large", f"{message} Send only the short-axis stack.")
    _check_one_study(loops)
    return loops


def _whole_stack(stacks: list[Stack], contents: Contents) -> Stack:
    try:
        stack = choose(stacks)
    except Refusal:
        _check_damage(contents, None)
        raise
    _check_damage(contents, stack)
    if fault := stack.fault():
        raise fault
    return stack


def _check_damage(contents: Contents, stack: Stack | None) -> None:
    """Refuse if an unreadable file may belong to the stack, and has no readable copy."""
    readable = {frame.instance.sop_uid for frame in contents.frames}
    own = {loop.series for loop in stack.loops} if stack else set()
    others = {frame.instance.series for frame in contents.frames} | set(contents.passed_over)
    lost = [d for d in contents.damaged if d.sop_uid not in readable]
    ours = [d for d in lost if d.series in own]
    strays = [d for d in lost if d.series not in others]
    files_per_slice = stack.phases if stack and stack.loops[0].first.number is None else 1
    could_be_slice = any(d.multi_frame for d in strays) or len(strays) >= files_per_slice
    if ours or could_be_slice or (strays and stack and stack.fault()):
        series = (ours or strays)[0].series
        raise Refusal(
            "unreadable_image",
            f"{len(ours or strays)} file(s) of {series.name if series else 'the study'} are "
            "cut short, or lack pixels or geometry. Export and send the series again.",
        )


def _check_one_study(loops: list[Loop]) -> None:
    identities = {copies[-1].instance.identity for loop in loops for copies in loop.phases}
    if not identities:
        return
    uids, ids, *details = (set(column) for column in zip(*map(astuple, identities), strict=True))
    headers = [loop.first.header for loop in loops]
    details.append({header.text("PatientSex").upper() for header in headers} & {"F", "M"})
    details.append({header.text("PatientAge").lstrip("0") for header in headers})
    if len(uids) > 1 or len(ids) > 1 or any(len(values - {""}) > 1 for values in details):
        raise Refusal(
            "mixed_studies",
            "The cines differ in study, patient, birth date, age, sex or accession number. "
            "Send one study of one patient at a time, under its own UID.",
        )
