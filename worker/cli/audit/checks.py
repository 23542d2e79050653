"""`cinebeat audit verify` and `replay`."""

from typing import Annotated

import typer

from worker.cli.audit.options import Id
from worker.cli.common import Config, actor, site_from
from worker.cli.terminal import Failure, console


def verify(
    head: Annotated[str | None, typer.Option(help="A head that was saved elsewhere.")] = None,
    config: Config = None,
) -> None:
    """Find any prediction, review, event or file that was altered or removed."""
    from db import chain
    from worker.audit.verify import problems

    site, found = site_from(config), 0
    for problem in problems(site, head):
        console.print(problem, style="red")
        found += 1
    if found:
        raise Failure(f"{found} problem(s).")
    with site.database.read() as session:
        reached = chain.head(session)
    if reached.startswith("0:"):
        raise Failure("The audit log is empty. Check --config and CINEBEAT_DATABASE_URL.")
    console.print(f"Intact. The chain's head is {reached}")


def replay(prediction_id: Id, config: Config = None) -> None:
    """Make a prediction again from its stored inputs and model, and report any difference."""
    from worker.audit.replay import replay as run_again

    differences, changes = run_again(site_from(config), prediction_id, actor())
    for line in (*changes, *differences):
        console.print(line)
    if differences:
        raise Failure(f"{len(differences)} difference(s).")
    console.print("The replay gives the same result.")
