"""Finds the studies under one path. Each is a `Member` of the cohort."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dicom_io.reading.files import Identity
from worker.cohort.parting import common, dicom_studies, upward
from worker.cohort.survey import Share, Survey, files_in, may_be_dicom


@dataclass(frozen=True, kw_only=True)
class Member:
    path: Path
    """The lowest that holds all of it; or the user's own, if that holds no other study."""
    aliases: tuple[Path, ...] = ()
    """Every path that holds this study and no other, from the highest down."""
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


def _studies(root: Path, surveys: Sequence[Survey]) -> list[Member]:
    return [
        *(
            Member(path=common(group), identity=group[0].identity, shares=tuple(group))
            for group in dicom_studies(root, surveys)
        ),
        *(Member(path=path, whole=path) for found in surveys for path in found.niftis),
    ]


def _filled(member: Member, surveys: Iterable[Survey]) -> Member:
    """With all that lies under its aliases, since a damaged file there may be one of its images."""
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
            for folder in upward(place, root):
                holders[folder].add(index)

    def highest_unshared(place: Path) -> Path | None:
        return next((f for f in upward(place, root)[::-1] if len(holders[f]) < 2), None)

    under = defaultdict(list)
    for found in surveys:
        under[highest_unshared(found.folder)].append(found)
    errors = {found.folder: found.error for found in under.pop(None, []) if found.error}
    members = [Member(path=f, folder=f.relative_to(root), error=why) for f, why in errors.items()]
    for study in studies:
        if home := highest_unshared(study.path):
            path, aliases = root if home == root else study.path, upward(study.path, home)[::-1]
            study = replace(study, path=path, aliases=(*aliases,), folder=path.relative_to(root))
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
