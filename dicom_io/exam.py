"""The files of one study in, an `Exam` out."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

from dicom_io.reading.frames import Contents, SourceFile, read_frames
from dicom_io.reading.rejected import without_rejected
from dicom_io.selection.assemble import assemble
from dicom_io.selection.choice import candidates, long_axis_views
from dicom_io.selection.grouping import find_loops
from dicom_io.selection.loops import Loop
from dicom_io.selection.notes import series_notes, slices_of
from dicom_io.selection.stacks import Stack, find_sweeps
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


class Choices:
    """A study's stacks, ranked by their headers. None has been decoded."""

    def __init__(self, contents: Contents, only_series: Collection[str] | None) -> None:
        self.contents, self.loops = contents, find_loops(contents.frames)
        self.fault = _fault_of_study(self.loops)
        self.only_series = () if self.fault else only_series
        wanted = [s for s in self.loops if any(self._wanted(series.uid) for series in s.series)]
        self.sweeps = find_sweeps(wanted)
        self.ranked = candidates(self.sweeps)[:MAX_TRIES]

    def _wanted(self, series_uid: str) -> bool:
        return self.only_series is None or series_uid in self.only_series

    def passing_over(self, index: int, why: Refusal | Flag) -> Flag:
        cause = f"The stack of {slices_of(self.ranked[index].ordered)} could not be measured"
        return Flag(STACK_PASSED_OVER, f"{cause} ({why.code}).")

    def read(self, passed_over: tuple[Flag, ...] = (), why: Refusal | None = None) -> Reading:
        """The best stack after those. `why` is the refusal that stands if there is none."""
        stack = next(iter(self.ranked[len(passed_over) :]), None)
        fault = self.fault or _damage(self.contents, stack) or (stack.fault if stack else None)
        if fault or not stack:
            return self._reading(why or fault or _no_stack(self.sweeps), passed_over, self.loops)
        long_axis = long_axis_views(self.loops, stack)
        try:
            exam = assemble(stack, long_axis, self.sweeps)
        except Refusal as refusal:
            flag = self.passing_over(len(passed_over), refusal)
            return self.read((*passed_over, flag), why or refusal)
        rivals = [sweep for sweep in self.sweeps if passed_over or sweep.same_view(stack)]
        used = [loop for sweep in rivals for loop in sweep.loops] + long_axis
        return self._reading(replace(exam, flags=passed_over + exam.flags), passed_over, used)

    def _reading(self, exam: Exam | Refusal, flags: tuple[Flag, ...], used: list[Loop]) -> Reading:
        chosen = self.ranked[len(flags)] if isinstance(exam, Exam) else None
        notes = series_notes(self.contents, self.sweeps, self.ranked[: len(flags)], chosen)
        unwanted = "not among the series that the reviewer chose"
        why = "part of a study that is refused as a whole" if self.fault else unwanted
        return Reading(
            exam=exam,
            series=tuple(n if self._wanted(n.uid) else replace(n, reason=why) for n in notes),
            used_paths=tuple(sorted({f.instance.path for loop in used for f in loop.recording})),
            cine_file=self.sweeps[0].loops[0].first.instance if self.sweeps else None,
            passed_over=flags if len(self.ranked) > 1 else (),
            subject_as_read=exam.subject if isinstance(exam, Exam) else Subject(),
            choices=self if len(self.ranked) > 1 else None,
        )


def read_exam(paths: Iterable[Path], only_series: Collection[str] | None = None) -> Reading:
    """Later paths count as later arrivals. `only_series` are those that a reviewer chose."""
    try:
        contents = read_frames(paths)
    except Refusal as too_large:
        return Reading(exam=too_large)
    left, rejected = without_rejected(contents)
    reading = Choices(left, only_series).read()
    if rejected and isinstance(reading.exam, Refusal):
        before = Choices(contents, only_series).read()
        if not isinstance(before.exam, Refusal) or before.exam.code != reading.exam.code:
            used = {*reading.used_paths, *before.used_paths, *(n.path for n in contents.notes)}
            paths, cine = tuple(sorted(used)), reading.cine_file or before.cine_file
            return replace(reading, exam=rejected, used_paths=paths, cine_file=cine, choices=None)
    return reading


def _no_stack(sweeps: list[Stack]) -> Refusal:
    if not sweeps:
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
    per_slice = max(1 if s.first.number else len(s.phases) for s in stack.loops) if stack else 1
    could_be_slice = any(d.multi_frame for d in strays) or len(strays) >= per_slice
    if ours or could_be_slice or (strays and stack and stack.fault):
        series = (ours or strays)[0].series
        which = f"{len(ours or strays)} file(s) of {series.name if series else 'the study'}"
        cause = f"{which} are cut short, or lack pixels or geometry."
        return Refusal("unreadable_image", f"{cause} Export and send the series again.")
    return None


def _fault_of_study(loops: list[Loop]) -> Refusal | None:
    if len(loops) > MAX_LOOPS:
        cause = f"The study has {len(loops)} cine slices; the limit is {MAX_LOOPS}."
        return Refusal("too_large", f"{cause} Send only the short-axis stack.")
    identities = {copies[-1].instance.identity for loop in loops for copies in loop.phases}
    details = [set(column) - {""} for column in zip(*map(astuple, identities), strict=True)]
    owners = {frame.instance.identity for loop in loops for frame in loop.recording}
    details.append({(identity.study_uid, identity.patient_id) for identity in owners})
    details.append({loop.first.header.text("PatientSex").upper() for loop in loops} & {"F", "M"})
    details.append({loop.first.header.text("PatientAge").lstrip("0") for loop in loops} - {""})
    if any(len(values) > 1 for values in details):
        cause = "The cines differ in study, patient, birth date, age, sex or accession number."
        return Refusal("mixed_studies", f"{cause} Send one patient's study, under its own UID.")
    return None
