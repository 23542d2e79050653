"""`cinebeat pull`."""

from collections import Counter
from datetime import datetime
from typing import Annotated

import typer

from worker.cli.common import Config, actor, site_from
from worker.cli.terminal import Failure, console, plain, print_table

app = typer.Typer()

DAYS = ["%Y-%m-%d", "%Y%m%d"]


@app.command()
def pull(
    name: Annotated[
        str | None, typer.Option("--from", metavar="AE", help="The source, if there are several.")
    ] = None,
    study_uid: Annotated[str | None, typer.Option(metavar="UID", help="One study.")] = None,
    accession: Annotated[str | None, typer.Option(metavar="N", help="An AccessionNumber.")] = None,
    patient: Annotated[str | None, typer.Option(metavar="ID", help="A PatientID.")] = None,
    study_from: Annotated[
        datetime | None, typer.Option(formats=DAYS, metavar="DAY", help="Such as 2026-01-31.")
    ] = None,
    study_to: Annotated[
        datetime | None, typer.Option(formats=DAYS, metavar="DAY", help="By default, today.")
    ] = None,
    deliver: Annotated[
        bool, typer.Option("--deliver", help="Send the results to the destinations.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the studies.")] = False,
    config: Config = None,
) -> None:
    """Fetch studies from a source, behind live ones. If it is interrupted, run it again."""
    from db import chain
    from db.database import Conflict
    from db.queue.requests import Batch
    from dicom_io.network.send import Rejected, Unreachable
    from worker.ingest.orders import query_of, source_named
    from worker.ingest.pull import Fate, Puller

    first, last = (moment.date() if moment else None for moment in (study_from, study_to))
    try:
        query = query_of(first, last, study_uid=study_uid, accession=accession, patient_id=patient)
    except Conflict as error:
        raise typer.BadParameter(str(error)) from None
    site = site_from(config)
    source, counts = source_named(site.settings, name), Counter[Fate]()
    puller = Puller(site, source, console.print)
    try:
        studies = puller.search(query)
    except (Unreachable, Rejected) as error:
        raise Failure(f"{source.ae_title}: {error}. Try `cinebeat doctor`.") from None
    if not studies:
        console.print(f"{source.ae_title} has no such study.")
        raise typer.Exit(1 if query.exact else 0)
    if dry_run:
        rows = [(s.day, s.patient_id, s.accession, s.description, s.uid) for s in studies]
        print_table(["Date", "Patient", "Accession", "Description", "Study UID"], rows)
        return
    with site.database.write() as session:
        details = {"source": source.ae_title, "asked": query.words, "deliver": deliver}
        chain.append(session, "pull_requested", actor(), None, **details)
    for number, study in enumerate(studies, 1):
        try:
            pulled = puller.pull(study, Batch(deliver=deliver))
        except (Unreachable, OSError) as error:
            raise Failure(f"{source.ae_title}: {error}. Run it again to resume.") from None
        counts[pulled.fate] += 1
        new = f"{pulled.instances} new instance(s)" if pulled.instances else ""
        outcome = ", ".join(filter(None, (pulled.fate, new, pulled.problem)))
        day = f"{study.day} " if study.day else ""
        console.print(plain(f"{number}/{len(studies)} {day}{study.uid}: {outcome}"))
    console.print(", ".join(f"{count} {fate}" for fate, count in counts.items()) + ".")
    if counts[Fate.INCOMPLETE]:
        raise Failure("Run it again to resume. Part of a study is analysed, but not delivered.")
    if deliver and not site.settings.destinations:
        console.print("No destination is configured, so nothing is sent.")
    if counts[Fate.FETCHED]:
        sent = "" if deliver else " Without --deliver, nothing is sent."
        console.print(f"The service analyses them behind live studies.{sent}")
