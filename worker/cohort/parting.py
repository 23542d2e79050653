"""Which images make one study, where their UID and their patient's id do not settle it."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from dicom_io.exam import read_exam
from dicom_io.reading.frames import Plane, read_frames
from dicom_io.selection.assemble import DicomExam
from dicom_io.selection.grouping import find_loops
from pipeline.types import Refusal
from worker.cohort.survey import Share, Survey

Group = list[Share]
"""All the images of one study."""


def upward(folder: Path, root: Path) -> list[Path]:
    return [folder, *folder.parents][: len(folder.parts) - len(root.parts) + 1]


def common(group: Group) -> Path:
    return Path(os.path.commonpath([share.folder for share in group]))


def _files(group: Group) -> Iterator[Path]:
    return (file for share in group for file in share.files())


def _has_cine(group: Group) -> bool:
    try:
        return bool(find_loops(read_frames(_files(group)).frames))
    except Refusal, OSError:
        return True


def _stack(group: Group) -> DicomExam | None:
    try:
        exam = read_exam(_files(group)).exam
    except OSError:
        return None
    return exam if isinstance(exam, DicomExam) else None


def _grid(plane: Plane) -> object:
    """Coarse enough to be the same for every slice of a stack."""
    return plane.shape, plane.spacing_mm, [round(cosine, 1) for cosine in plane.cosines]


def _contents(stack: DicomExam) -> Iterator[tuple[object, object]]:
    """What a copy of its series, or the rest of them, cannot contradict."""
    for frame, pixels in zip(stack.frames[0], stack.short_axis.pixels[0], strict=True):
        series = frame.instance.series.uid
        yield series, _grid(frame.plane)
        yield (series, frame.position_mm), hashlib.sha256(pixels.tobytes()).digest()


def _contradict(facts: Iterable[tuple[object, object]]) -> bool:
    known: dict[object, object] = {}
    return any(known.setdefault(key, value) != value for key, value in facts)


def _recurs(sets_by_part: Iterable[Iterable[set[str]]]) -> bool:
    counts = Counter(uid for sets in sets_by_part for uid in set[str]().union(*sets))
    return max(counts.values(), default=0) > 1


def _are_several(parts: list[Group]) -> bool:
    """Whether they are several visits, and not one visit's series, halves or copies."""
    stacks = filter(None, map(_stack, parts))
    if _contradict(detail for part in parts for share in part for detail in share.details):
        return len(list(islice(stacks, 2))) == 2
    if _recurs((share.series for share in part) for part in parts):
        return _contradict(fact for stack in stacks for fact in _contents(stack))
    if _recurs((share.frames_of_reference for share in part) for part in parts):
        return False
    # Some anonymisers give each series, or each image, a frame of reference of its own.
    return _contradict(("grid", _grid(stack.typical.plane)) for stack in stacks)


def _told_apart(group: Group) -> list[Group]:
    """An anonymiser may give several patients one UID and one id. Their folders then part them."""
    depth, by_folder = len(common(group).parts), defaultdict(list)
    for share in group:
        by_folder[share.folder.parts[depth : depth + 1]].append(share)
    if len(by_folder) < 2 or () in by_folder:
        return [group]
    parts = [part for each in by_folder.values() for part in _told_apart(each)]
    return parts if len(parts) > len(by_folder) or _are_several(parts) else [group]


def _without_clutter(groups: list[Group], root: Path) -> list[Group]:
    """Images of other studies that lie among those of the only one with a cine are not studies."""
    inside = defaultdict(list)
    for group in groups:
        for folder in upward(common(group), root):
            inside[folder].append(group)
    clutter = set()
    for folder in {common(group) for group in groups}:
        if len(inside[folder]) > 1:
            cines = list(islice(filter(_has_cine, inside[folder]), 2))
            if len(cines) == 1 and common(cines[0]) == folder:
                clutter |= {id(group) for group in inside[folder] if group is not cines[0]}
    return [group for group in groups if id(group) not in clutter]


def dicom_studies(root: Path, surveys: Sequence[Survey]) -> list[Group]:
    by_key = defaultdict(list)
    for found in surveys:
        for key, share in found.shares.items():
            by_key[key].append(share)
    return _without_clutter([e for group in by_key.values() for e in _told_apart(group)], root)
