"""`cinebeat erase`."""

from typing import TYPE_CHECKING, Annotated

import typer

from worker.cli.common import Config, actor, site_from
from worker.cli.terminal import Failure, console, print_table

if TYPE_CHECKING:
    from worker.site import Site
    from worker.upkeep.erasure import Candidate, Identity

app = typer.Typer()

COLUMNS = {
    "patient_id": "Patient",
    "issuer": "Issuer",
    "patient_name": "Name",
    "birth_date": "Born",
    "study_date": "Study date",
    "accession": "Accession",
}


def _show(listed: list[Candidate]) -> None:
    rows = [
        [
            c.study_id,
            *(c.identity[key] for key in COLUMNS),
            c.copy_of and f"misfiled copy of {c.copy_of}",
        ]
        for c in listed
    ]
    print_table(["Study", *COLUMNS.values(), "Note"], rows)


def _doubt(listed: list[Candidate], issuer: str | None) -> str | None:
    """Why the list may hold someone other than the patient who is meant."""
    from db.results.erasure import are_one_person

    own = [candidate.identity for candidate in listed if not candidate.copy_of]
    if not are_one_person(own):
        return "These studies differ in issuer, birth date or name, so may be several people's."
    if own and issuer and not any(identity["issuer"] == issuer for identity in own):
        return f"None of these studies names the issuer {issuer}, so they may be someone else's."
    return None


def _choose(
    listed: list[Candidate], issuer: str | None, numbers: list[int] | None, yes: bool
) -> list[Candidate]:
    """Each chosen study takes its misfiled copies with it."""
    if not numbers:
        if (problem := _doubt(listed, issuer)) is None:
            return listed
        if yes:
            raise Failure(f"{problem} Name those to erase with --study.")
        typed = typer.prompt(f"{problem} Which are to be erased? Their numbers")
        numbers = [int(word) if word.isdecimal() else 0 for word in typed.replace(",", " ").split()]
    if not numbers or set(numbers) - {candidate.study_id for candidate in listed}:
        raise Failure("Choose among the studies in the list, by the number in its first column.")
    return [c for c in listed if c.study_id in numbers or c.copy_of in numbers]


def _only_in_files(site: Site, patient_id: str, issuer: str | None) -> list[Identity]:
    """A database that was restored knows nobody who came after its backup."""
    from db.results.erasure import are_one_person
    from worker.upkeep.erasure import unowned_files

    named = [
        identity
        for identity in filter(None, unowned_files(site).values())
        if identity["patient_id"] == patient_id and issuer in (None, identity["issuer"] or issuer)
    ]
    if not (patient_id and named):
        raise Failure("No study has that patient id.")
    people = list({tuple(identity.values()): identity for identity in named}.values())
    console.print(f"No study has that patient id, but {len(named)} files that no study owns do.")
    print_table(list(COLUMNS.values()), [[person[key] for key in COLUMNS] for person in people])
    if not are_one_person(people):
        raise Failure(
            "These files may be several people's. Give the --issuer, or make studies of them with "
            "`cinebeat import` on data_dir/set-aside, and then choose among those."
        )
    return people


@app.command()
def erase(
    patient_id: str,
    issuer: Annotated[str | None, typer.Option(help="Leave other issuers' patients out.")] = None,
    numbers: Annotated[
        list[int] | None, typer.Option("--study", help="Only this one of the list. Repeatable.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    even_if_unsent: Annotated[
        bool, typer.Option("--even-if-unsent", help="Cancel decisions that the PACS still awaits.")
    ] = False,
    config: Config = None,
) -> None:
    """Erase one patient's images and identity for good. The audit chain stays valid."""
    from db.results.erasure import with_patient_id
    from worker.upkeep import erasure

    site = site_from(config)
    with site.database.read() as session:
        listed = erasure.candidates(session, with_patient_id(session, patient_id, issuer))
    if listed:
        _show(listed)
    unlisted = [] if listed else _only_in_files(site, patient_id, issuer)
    chosen = _choose(listed, issuer, numbers, yes)
    if not even_if_unsent:
        erasure.check(site, chosen)
    if not yes:
        what = f"study {', '.join(str(c.study_id) for c in chosen)}" if chosen else "these files"
        typer.confirm(f"Erase {what}? It cannot be undone", abort=True)
    left = [candidate for candidate in listed if candidate not in chosen]
    erased = erasure.erase(site, chosen, left, actor(), unlisted)
    for candidate, count in erased.files.items():
        console.print(f"Erased study {candidate.study_id}: {count} files.")
    if erased.unowned_files:
        console.print(f"Erased {erased.unowned_files} files that no study owned.")
    for candidate in left:
        console.print(f"Left study {candidate.study_id} as it was.")
    console.print("The PACS and your backups still hold their own copies.")
