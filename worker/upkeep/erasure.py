"""Erases a patient, for the command line and the page alike: list, choose, erase, report."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy.orm import Session

from db import chain, files
from db.queue.studies import identity_of, storable
from db.results import erasure
from db.tables import Study
from dicom_io.reading.files import looks_like_dicom, read_identity, read_start
from dicom_io.reading.header import DAMAGED, raise_if_failure
from worker.site import Site
from worker.upkeep import unowned

Identity = Mapping[str, str]


@dataclass(frozen=True, kw_only=True, eq=False)
class Candidate:
    study_id: int
    identity: Identity
    copy_of: int | None = None
    """The study that its images moved to, if it was filed under another id."""


@dataclass(frozen=True, kw_only=True)
class Erased:
    files: Mapping[Candidate, int]
    """How many were deleted for each study."""
    unowned_files: int


def candidates(session: Session, studies: list[Study]) -> list[Candidate]:
    """These studies, then the copies of them that were filed under another id."""
    found = {s.id: Candidate(study_id=s.id, identity=identity_of(s)) for s in studies}
    for study in studies:
        for copy in erasure.misfiled_copies(session, study.id):
            if not found[study.id].copy_of:
                found[copy.id] = Candidate(
                    study_id=copy.id, identity=identity_of(copy), copy_of=study.id
                )
    return list(found.values())


def of_one_person(listed: list[Candidate], person: Identity) -> list[Candidate]:
    """Those that nothing tells apart from this person, with their misfiled copies."""
    own = [c for c in listed if not c.copy_of and erasure.are_one_person([c.identity, person])]
    return own + [c for c in listed if c.copy_of in {each.study_id for each in own}]


def _identity(path: Path) -> Identity | None:
    try:
        header = read_start(path) if looks_like_dicom(path) else None
    except FileNotFoundError:
        return None
    except DAMAGED as error:
        raise_if_failure(error)
        return None
    return storable(vars(read_identity(header))) if header else None


def unowned_files(site: Site) -> dict[Path, Identity | None]:
    """With whom each names. One that names nobody is listed only once no job can be using it."""
    unowned.review(site)
    store, found = site.store, {}
    for paths, in_use_s in (
        (store.aside(), 0.0),
        (map(store.path, unowned.in_store(site)), unowned.COMMIT_SECONDS),
        (store.unfinished(), site.settings.worker.time_limit_seconds),
    ):
        for path in paths:
            if (named := _identity(path)) or unowned.age_s(path) >= in_use_s:
                found[path] = named
    return found


def _to_delete(
    found: Mapping[Path, Identity | None], people: Collection[Identity], kept: Collection[str]
) -> Iterator[Path]:
    """A picture has no header, may show the patient, and is never an acknowledged image."""
    for path, named in found.items():
        if named is None or (
            named["study_uid"] not in kept and any(_is_theirs(named, one) for one in people)
        ):
            yield path


def _is_theirs(named: Identity, person: Identity) -> bool:
    if named["patient_id"] != person["patient_id"]:
        return False
    same_person = named["patient_id"] and erasure.are_one_person([named, person])
    return named["study_uid"] == person["study_uid"] or bool(same_person)


def check(site: Site, chosen: Collection[Candidate]) -> None:
    """Raises `Conflict` if the PACS is still owed a reviewer's word on one of them."""
    with site.database.read() as session:
        for candidate in chosen:
            erasure.check_none_is_unsent(session, candidate.study_id)


def erase(
    site: Site,
    chosen: Collection[Candidate],
    left: Collection[Candidate],
    actor: str,
    unlisted: Collection[Identity] = (),
) -> Erased:
    """`left` are the listed studies that stay. `unlisted` are people who have only unowned files.

    Those files go first, so that running it again finishes an erasure that was interrupted.
    """
    people = [*(c.identity for c in chosen if not c.copy_of), *unlisted]
    misfiled = {(c.identity["study_uid"], c.identity["patient_id"]) for c in chosen if c.copy_of}
    kept = {c.identity["study_uid"] for c in left} - {c.identity["study_uid"] for c in chosen}
    found = unowned_files(site)
    paths = {
        *_to_delete(found, people, kept),
        *(p for p, n in found.items() if n and (n["study_uid"], n["patient_id"]) in misfiled),
    }
    with site.database.write() as session:
        owned = files.owned(session, [path.name for path in paths])
        paths = {path for path in paths if path.name not in owned}
        for path in paths:
            path.unlink(missing_ok=True)
        if paths:
            chain.append(session, "unowned_erased", actor, files=len(paths))
    deleted = {}
    for candidate in chosen:
        with site.database.write() as session:
            deleted[candidate] = erasure.erase(
                session, candidate.study_id, actor, site.store.unlink
            )
    site.database.scrub()
    return Erased(files=deleted, unowned_files=len(paths))
