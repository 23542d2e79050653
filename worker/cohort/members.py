"""Finds the studies under one path. Each is a `Member` of the cohort."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from dicom_io.exam import read_exam
from dicom_io.reading.files import Identity
from dicom_io.reading.frames import read_frames
from dicom_io.selection.grouping import find_loops
from pipeline.types import Exam, Refusal
from worker.cohort.survey import Share, Survey, files_in, may_be_dicom

Group = list[Share]
"""All the images of one study."""


@dataclass(frozen=True, kw_only=True)
class Member:
    path: Path
    """The highest folder that holds this study and no other; failing that, its own."""
    folder: Path = Path()
    """Of its results, relative."""
    identity: Identity | None = None
    whole: Path | None = None
    """A NIfTI folder, or a single file, that is the study."""
    folders: tuple[Path, ...] = ()
    """Those whose every file is its own."""
    shares: tuple[Share, ...] = ()
    """Its files, if they lie among those of other studies."""
    error: str | None = None

    def files(self) -> list[Path]:
        if self.whole:
            return files_in(self.whole) if self.whole.is_dir() else [self.whole]
        own = (file for folder in self.folders for file in files_in(folder))
        shared = (file for share in self.shares for file in share.files())
        return sorted(filter(may_be_dicom, (*own, *shared)))


def _upward(folder: Path, root: Path) -> list[Path]:
    return [folder, *folder.parents][: len(folder.parts) - len(root.parts) + 1]


def _common(group: Group) -> Path:
    return Path(os.path.commonpath([share.folder for share in group]))


def _files(group: Group) -> Iterator[Path]:
    return (file for share in group for file in share.files())


def _has_cine(group: Group) -> bool:
    try:
        return bool(find_loops(read_frames(_files(group)).frames))
    except Refusal, OSError:
        return True


def _has_stack(group: Group) -> bool:
    try:
        return isinstance(read_exam(_files(group)).exam, Exam)
    except OSError:
        return False


def _told_apart(group: Group) -> list[Group]:
    """An anonymiser may give several patients one UID and one id. Their folders then part them."""
    details = Counter(key for key, _ in set().union(*(share.details for share in group)))
    depth, parts = len(_common(group).parts), defaultdict(list)
    for share in group:
        parts[share.folder.parts[depth : depth + 1]].append(share)
    if max(details.values()) < 2 or len(parts) < 2 or () in parts:
        return [group]
    if len(list(islice(filter(_has_stack, parts.values()), 2))) < 2:
        return [group]
    return [each for part in parts.values() for each in _told_apart(part)]


def _without_clutter(groups: list[Group], root: Path) -> list[Group]:
    """Images of other studies that lie among those of the only one with a cine are not studies."""
    inside = defaultdict(list)
    for group in groups:
        for folder in _upward(_common(group), root):
            inside[folder].append(group)
    clutter = set()
    for folder in {_common(group) for group in groups}:
        if len(inside[folder]) > 1:
            cines = list(islice(filter(_has_cine, inside[folder]), 2))
            if len(cines) == 1 and _common(cines[0]) == folder:
                clutter |= {id(group) for group in inside[folder] if group is not cines[0]}
    return [group for group in groups if id(group) not in clutter]


def _studies(root: Path, surveys: Sequence[Survey]) -> list[Member]:
    """Each with the lowest path that holds it."""
    by_key = defaultdict(list)
    for found in surveys:
        for key, share in found.shares.items():
            by_key[key].append(share)
    groups = [each for group in by_key.values() for each in _told_apart(group)]
    return [
        *(
            Member(path=_common(group), identity=group[0].identity, shares=tuple(group))
            for group in _without_clutter(groups, root)
        ),
        *(Member(path=path, whole=path) for found in surveys for path in found.niftis),
    ]


def _filled(member: Member, surveys: Iterable[Survey]) -> Member:
    """With all that lies under its path, since a damaged file there may be one of its images."""
    surveys = list(surveys)
    return replace(
        member,
        identity=member.identity or next((i for s in surveys for i in s.others if i), None),
        folders=tuple(found.folder for found in surveys),
        shares=(),
        error=next((found.error for found in surveys if found.error), None),
    )


def members_under(root: Path, surveys: Sequence[Survey]) -> tuple[list[Member], list[Path]]:
    """And the folders beside them in which nothing was found. `surveys` are of every folder."""
    if not root.is_dir():
        identity = next((share.identity for share in surveys[0].shares.values()), None)
        return [Member(path=root, whole=root, identity=identity)], []
    studies = _studies(root, surveys)
    holders: dict[Path, set[int]] = defaultdict(set)
    for index, study in enumerate(studies):
        for place in [share.folder for share in study.shares] or [study.path]:
            for folder in _upward(place, root):
                holders[folder].add(index)

    def highest_unshared(place: Path) -> Path | None:
        return next((f for f in _upward(place, root)[::-1] if len(holders[f]) < 2), None)

    under = defaultdict(list)
    for found in surveys:
        under[highest_unshared(found.folder)].append(found)
    errors = {found.folder: found.error for found in under.pop(None, []) if found.error}
    members = [Member(path=f, folder=f.relative_to(root), error=why) for f, why in errors.items()]
    for study in studies:
        if home := highest_unshared(study.path):
            study = replace(study, path=home, folder=home.relative_to(root))
            members.append(study if study.whole else _filled(study, under[home]))
        else:
            name = f"study-{study.identity.study_uid}" if study.identity else ""
            error = next((errors[s.folder] for s in study.shares if s.folder in errors), None)
            members.append(replace(study, folder=study.path.relative_to(root) / name, error=error))
    empty = []
    for top, inside in under.items():
        if top and not holders[top]:
            if top == root or any(found.others or found.error for found in inside):
                members.append(_filled(Member(path=top, folder=top.relative_to(root)), inside))
            else:
                empty.append(top)
    return sorted(members, key=lambda member: member.folder), empty
