"""The files of one study in, a `Cine` with its source references out."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dicom_io.reading.choice import SeriesNote, choose, series_notes
from dicom_io.reading.frames import Contents, Frame, Instance, read_frames
from dicom_io.reading.grid import Grid, typical_frame, upright_grid
from dicom_io.reading.loops import Loop, find_loops
from dicom_io.reading.pixels import decode
from dicom_io.reading.stacks import Stack, build_stacks
from dicom_io.reading.subject import read_subject
from pipeline.types import Cine, Flag, Refusal

MAX_LOOPS = 600


@dataclass(frozen=True, kw_only=True, eq=False)
class Assembled:
    cine: Cine
    frames: list[list[Frame]]
    """`[phase][slice]`, like the cine."""
    grid: Grid
    typical: Frame
    """Its own grid is the one that results are written on."""

    def fingerprint(self) -> str:
        """Equal for the same images of the same patient, however their files were encoded."""
        cine = self.cine
        references = [(f.instance.sop_uid, f.number) for phase in self.frames for f in phase]
        geometry = cine.spacing_mm, cine.slice_positions_mm.tolist(), self.grid.origin_mm.tolist()
        facts = references, geometry, cine.subject, cine.flags, self.typical.instance.identity
        digest = hashlib.sha256(ascii(facts).encode())
        digest.update(cine.pixels.data)
        return digest.hexdigest()


class Study:
    """What a set of files holds. Later paths count as later arrivals."""

    def __init__(self) -> None:
        self._contents = Contents()
        self._stacks: list[Stack] = []
        self._chosen: Stack | None = None
        self._only_series: Collection[str] | None = None

    def read(self, paths: Iterable[Path], only_series: Collection[str] | None = None) -> None:
        """Choose the stack from the headers. After a `Refusal`, `series` says what was seen."""
        self._contents = read_frames(paths)
        loops = find_loops(self._contents.frames)
        if len(loops) > MAX_LOOPS:
            message = f"The study has {len(loops)} cine slices; the limit is {MAX_LOOPS}."
            raise Refusal("too_large", f"{message} Send only the short-axis stack.")
        _check_one_study(loops)
        self._only_series = only_series
        self._stacks = build_stacks(
            [loop for loop in loops if only_series is None or loop.series.uid in only_series]
        )
        try:
            stack = choose(self._stacks)
        except Refusal:
            self._check_damage(None)
            raise
        self._check_damage(stack)
        if fault := stack.fault():
            raise fault
        self._chosen = stack

    @property
    def series(self) -> list[SeriesNote]:
        notes = series_notes(self._contents, self._stacks, self._chosen)
        return [
            note
            if self._only_series is None or note.uid in self._only_series
            else replace(note, reason="not among the series that the reviewer chose")
            for note in notes
        ]

    @property
    def cine_instance(self) -> Instance | None:
        """An instance to file a refusal beside; `None` if the study has no cine."""
        return self._stacks[0].loops[0].first.instance if self._stacks else None

    @property
    def used_paths(self) -> list[Path]:
        """The files of the chosen stack, with copies and earlier takes; or of every cine."""
        stacks = [self._chosen] if self._chosen else self._stacks
        loops = [loop for stack in stacks for loop in (*stack.loops, *stack.replaced)]
        return sorted({f.instance.path for loop in loops for copies in loop.phases for f in copies})

    def assemble(self) -> Assembled:
        """Decode the stack that `read` chose."""
        if self._chosen is None:
            raise RuntimeError("no stack has been chosen")
        stack, loops = self._chosen, self._chosen.ordered
        typical = typical_frame([loop.first for loop in loops])
        grid = upright_grid(typical, stack.normal)
        pixels = np.empty((len(loops[0].phases), len(loops), *grid.shape), np.float32)
        slices = []
        for index, loop in enumerate(loops):
            images, frames = _decode_loop(loop, f"slice {index + 1} of {len(loops)}")
            own = Grid.of(loop.plane, loop.first.position_mm)
            pixels[:, index] = grid.take(images, own, smooth=True)
            slices.append(frames)
        subject, flags = read_subject(loops)
        timed = all(loop.timed for loop in loops)
        cine = Cine(
            pixels=pixels,
            spacing_mm=grid.spacing_mm,
            slice_positions_mm=(stack.depths_mm - stack.depths_mm[0]).round(3),
            phase_times_ms=np.median([loop.order for loop in loops], axis=0) if timed else None,
            orientation=np.vstack([stack.normal, grid.steps_mm / np.c_[list(grid.spacing_mm)]]),
            subject=subject,
            flags=(*flags, *self._flags(stack)),
        )
        frames_by_phase = [list(phase) for phase in zip(*slices, strict=True)]
        return Assembled(cine=cine, frames=frames_by_phase, grid=grid, typical=typical)

    def _check_damage(self, stack: Stack | None) -> None:
        """Refuse if an unreadable file may belong to the stack, and has no readable copy."""
        contents = self._contents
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

    def _flags(self, stack: Stack) -> list[Flag]:
        flags = []
        if stack.replaced:
            names = ", ".join(sorted({loop.series.name for loop in stack.replaced}))
            message = f"{len(stack.replaced)} slice(s) of {names} were acquired again"
            flags.append(Flag("acquired_again", f"{message}; the later images were used."))
        if stack.loops[0].protocol.called_special:
            message = "The series' name speaks of stress, tagging or flow."
            flags.append(Flag("maybe_not_at_rest", f"{message} Check that it is a resting cine."))
        images = [copies for loop in stack.loops for copies in loop.phases]
        claims = Counter((c[-1].instance.sop_uid, c[-1].number) for c in images)
        if any(len({f.instance.identity for f in copies}) > 1 for copies in images):
            message = "Images arrived again with other patient details; the latest were used."
            flags.append(Flag("identity_changed", f"{message} Check the patient's identity."))
        if max(claims.values()) > 1:
            message = (
                "Different images share one instance UID, so viewers may misplace the results."
            )
            flags.append(Flag("reused_uid", f"{message} Check the anonymiser."))
        return flags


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


def _decode_loop(loop: Loop, name: str) -> tuple[NDArray[np.float32], list[Frame]]:
    """Each phase from its latest readable copy. Readable copies must agree."""
    frames = [frame for copies in loop.phases for frame in copies]
    images, good = decode(frames)
    chosen, start = [], 0
    for phase, copies in enumerate(loop.phases):
        usable = [index for index in range(start, start + len(copies)) if good[index]]
        start += len(copies)
        where = f"Phase {phase} of {name} ({loop.series.name})"
        if not usable:
            raise Refusal(
                "unreadable_image",
                f"{where} is cut short or cannot be decoded. Send the series again, uncompressed.",
            )
        if any(not np.array_equal(images[index], images[usable[-1]]) for index in usable[:-1]):
            raise Refusal(
                "conflicting_images",
                f"{where} arrived twice with different pixels. Both are kept. "
                "Send the right images as a new study.",
            )
        chosen.append(usable[-1])
    return images if len(chosen) == len(frames) else images[chosen], [frames[i] for i in chosen]
