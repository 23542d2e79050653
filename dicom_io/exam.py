"""The files of one study in, an `Exam` out."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

from dicom_io.reading.frames import Contents, SourceFile, read_frames
from dicom_io.selection.assemble import assemble
from dicom_io.selection.choice import candidates, left_out
from dicom_io.selection.grouping import find_loops
from dicom_io.selection.long_axis import long_axis_loops
from dicom_io.selection.loops import Loop
from dicom_io.selection.notes import series_notes, slices_of
from dicom_io.selection.rejected import without_rejected
from dicom_io.selection.stacks import Stack, build_stacks
from pipeline.types import Exam, Flag, Refusal, SeriesNote, Subject

MAX_LOOPS = 600
MAX_TRIES = 3
STACK_PASSED_OVER = "stack_passed_over"
"""The code of a result's flag for each stack that was tried in vain, in the order of trying."""


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What a set of files holds: an exam, or the reason why it holds none."""

    exam: Exam | Refusal
    series: tuple[SeriesNote, ...] = ()
    used_paths: tuple[Path, ...] = ()
    """The files that give this reading again; after a refusal, those of every cine."""
    cine_file: SourceFile | None = None
    """One to file a refusal beside; `None` if there is no DICOM cine."""
    timings_s: Mapping[str, float] = field(default_factory=dict)
    subject_as_read: Subject = field(default_factory=Subject)
    passed_over: tuple[Flag, ...] = ()
    choices: Choices | None = None
    """Set if the study has more than one stack to try."""


@dataclass(frozen=True, kw_only=True)
class Choices:
    """A study's stacks, of which none has been decoded."""

    contents: Contents
    only_series: Collection[str] | None
    loops: list[Loop] = field(default_factory=list)
    stacks: list[Stack] = field(default_factory=list)
    ranked: list[Stack] = field(default_factory=list)

    def passing_over(self, index: int, why: Refusal | Flag) -> Flag:
        cause = f"The stack of {slices_of(self.ranked[index].ordered)} could not be measured"
        return Flag(STACK_PASSED_OVER, f"{cause} ({why.code}).")

    def read(self, passed_over: tuple[Flag, ...] = (), why: Refusal | None = None) -> Reading:
        """The best stack after those. `why` is the refusal that stands if there is none."""
        stack = next(iter(self.ranked[len(passed_over) :]), None)
        damage = _damage(self.contents, stack)
        if stack is None:
            return self.reading(why or damage or _no_stack(self.stacks), passed_over)
        if fault := damage or stack.fault:
            return self.reading(why or fault, passed_over)
        long_axis, beside = long_axis_loops(self.loops, stack), left_out(stack, self.stacks)
        try:
            exam = assemble(stack, long_axis, beside)
        except Refusal as refusal:
            if len(self.ranked) < 2:
                return self.reading(refusal)
            flag = self.passing_over(len(passed_over), refusal)
            return self.read((*passed_over, flag), why or refusal)
        related = self.stacks if passed_over else [stack, *stack.lenders, *beside.values()]
        used = [loop for each in related for loop in each.loops + each.replaced] + long_axis
        exam = replace(exam, flags=(*passed_over, *exam.flags))
        return self.reading(exam, passed_over, used)

    def reading(
        self,
        exam: Exam | Refusal,
        passed_over: tuple[Flag, ...] = (),
        used: list[Loop] | None = None,
    ) -> Reading:
        tried, only = self.ranked[: len(passed_over)], self.only_series
        chosen = self.ranked[len(tried)] if used else None
        notes = series_notes(self.contents, self.loops, self.stacks, tried, chosen)
        frames = (frame for loop in used or self.loops for frame in loop.frames)
        return Reading(
            exam=exam,
            series=tuple(
                note
                if only is None or note.uid in only
                else replace(note, reason="not among the series that the reviewer chose")
                for note in notes
            ),
            used_paths=tuple(sorted({frame.instance.path for frame in frames})),
            cine_file=self.stacks[0].loops[0].first.instance if self.stacks else None,
            passed_over=passed_over,
            subject_as_read=exam.subject if isinstance(exam, Exam) else Subject(),
            choices=self if len(self.ranked) > 1 else None,
        )


def read_exam(paths: Iterable[Path], only_series: Collection[str] | None = None) -> Reading:
    """Later paths count as later arrivals. `only_series` are those that a reviewer chose."""
    try:
        contents = read_frames(paths)
    except Refusal as refusal:
        return Choices(contents=Contents(), only_series=only_series).reading(refusal)
    left, rejected = without_rejected(contents)
    reading = _read_contents(left, only_series)
    if not (rejected and isinstance(reading.exam, Refusal)):
        return reading
    before = _read_contents(contents, only_series)
    if isinstance(before.exam, Refusal) and before.exam.code == reading.exam.code:
        return reading
    used = {*reading.used_paths, *before.used_paths, *(note.path for note in contents.notes)}
    paths, cine = tuple(sorted(used)), reading.cine_file or before.cine_file
    return replace(reading, exam=rejected, used_paths=paths, cine_file=cine, choices=None)


def _read_contents(contents: Contents, only_series: Collection[str] | None) -> Reading:
    choices = Choices(contents=contents, only_series=only_series)
    try:
        loops = find_loops(choices.contents.frames)
        if len(loops) > MAX_LOOPS:
            message = f"The study has {len(loops)} cine slices; the limit is {MAX_LOOPS}."
            raise Refusal("too_large", f"{message} Send only the short-axis stack.")
        _check_one_study(loops)
    except Refusal as refusal:
        return choices.reading(refusal)
    stacks = build_stacks(
        [s for s in loops if only_series is None or any(e.uid in only_series for e in s.series)]
    )
    return replace(
        choices, loops=loops, stacks=stacks, ranked=candidates(stacks)[:MAX_TRIES]
    ).read()


def _no_stack(stacks: list[Stack]) -> Refusal:
    if not stacks:
        return Refusal("no_cine", "The study holds no cine. Send a short-axis cine of the heart.")
    cause = "The study has cines, but no stack of them in short axis."
    return Refusal("no_short_axis_cine", f"{cause} Send the short-axis stack, from base to apex.")


def _damage(contents: Contents, stack: Stack | None) -> Refusal | None:
    """A refusal if an unreadable file may belong to the stack, and has no readable copy."""
    readable = {frame.instance.sop_uid for frame in contents.frames}
    own = {series for loop in stack.loops for series in loop.series} if stack else set()
    others = {frame.instance.series for frame in contents.frames} | set(contents.passed_over)
    lost = [d for d in contents.damaged if d.sop_uid not in readable]
    ours = [d for d in lost if d.series in own]
    strays = [d for d in lost if d.series not in others]
    files_per_slice = (
        len(stack.fullest.phases) if stack and stack.loops[0].first.number is None else 1
    )
    could_be_slice = any(d.multi_frame for d in strays) or len(strays) >= files_per_slice
    if ours or could_be_slice or (strays and stack and stack.fault):
        series = (ours or strays)[0].series
        return Refusal(
            "unreadable_image",
            f"{len(ours or strays)} file(s) of {series.name if series else 'the study'} are "
            "cut short, or lack pixels or geometry. Export and send the series again.",
        )
    return None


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
