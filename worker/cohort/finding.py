"""The studies under the paths that a user names, each with a results folder of its own."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from worker.cohort.members import Member, members_under
from worker.cohort.processes import Crash, in_processes
from worker.cohort.survey import Survey, survey
from worker.ingest.folders import folders_under

TABLE = "results.csv"
JOURNAL = ".cinebeat"


@dataclass(frozen=True)
class Cohort:
    members: list[Member]
    empty: list[Path]
    """Folders beside the studies in which none was found."""
    passed_over: list[Path]
    """Archives, broken links, and NIfTI cines that were taken for another study's."""


def short_names(paths: Sequence[Path]) -> list[Path]:
    """Each path's name. Those that share one start from the folder at which they part."""
    whole = [Path(os.path.abspath(path)) for path in paths]
    alike = defaultdict(list)
    for path in whole:
        alike[path.name.casefold()].append(path.parent)
    common = {name: os.path.commonpath(parents) for name, parents in alike.items()}
    return [path.relative_to(common[path.name.casefold()]) for path in whole]


def _distinct(members: list[Member]) -> list[Member]:
    """Also on a file system that ignores letter case."""
    taken, named = {".", TABLE, JOURNAL}, []
    for member in members:
        names = (f"{member.folder}-{n}" if n > 1 else str(member.folder) for n in count(1))
        name = next(name for name in names if name.casefold() not in taken)
        taken.add(name.casefold())
        named.append(replace(member, folder=Path(name)))
    return named


def _only_results(root: Path, out: Path, members: list[Member]) -> bool:
    """On a second run, `lab/*` also names the first one's `lab/results`."""
    return root.resolve() == out.resolve() and not any(m.whole or m.identity for m in members)


def find(
    paths: Sequence[Path], out: Path, processes: int, on_folder: Callable[[int], None]
) -> Cohort:
    """Two paths never give one study. `on_folder` is told how many folders there are in all."""
    roots = list({os.path.abspath(path): path for path in paths}.values())
    names = short_names(roots)
    results = [out, *(out / name for name in names)]
    folders = {root: folders_under(root, but=results) for root in roots}
    places = list(dict.fromkeys(place for each in folders.values() for place in each))
    surveys: dict[Path, Survey] = {}
    for index, found in in_processes(survey, places, processes):
        place = places[index]
        surveys[place] = (
            Survey(folder=place, error=str(found)) if isinstance(found, Crash) else found
        )
        on_folder(len(places))
    members, empty = [], []
    for root, name in zip(roots, names, strict=True):
        own, beside = members_under(root, [surveys[place] for place in folders[root]])
        if len(roots) > 1 and _only_results(root, out, own):
            continue
        members += [replace(member, folder=name / member.folder) for member in own]
        empty += beside
    passed_over = [path for place in places for path in surveys[place].passed_over]
    return Cohort(_distinct(members), empty, passed_over)
