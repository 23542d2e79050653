"""`cinebeat outbox`, and what an administrator does about it."""

from typing import TYPE_CHECKING, Annotated

import typer

from worker.cli.common import Config, actor, site_from
from worker.cli.terminal import Failure, console, print_table

if TYPE_CHECKING:
    from db.queue.undelivered import Changed, Selection

app = typer.Typer()

MAX_ROWS = 50
Results = Annotated[list[int] | None, typer.Argument(metavar="[ID]...", help="Only these results.")]
To = Annotated[str | None, typer.Option(metavar="AE", help="Only those for this destination.")]
Kinds = Annotated[list[str] | None, typer.Option("--kind", help="Only this kind, such as map.")]
Refused = Annotated[bool, typer.Option("--refused", help="Only those that were given up.")]


def _chosen(
    results: list[int] | None, to: str | None, kinds: list[str] | None, refused: bool = False
) -> Selection:
    from db.queue.undelivered import Selection
    from db.states import DeliveryState

    state = DeliveryState.REFUSED if refused else None
    return Selection(destination=to, kinds=kinds or (), state=state, predictions=results or ())


def _report(changed: Changed, done: str, why_left: str) -> None:
    if not (changed.objects or changed.left):
        raise Failure("No unsent object matches. See `cinebeat outbox`.")
    console.print(f"{changed.objects} object(s) {done}.")
    if changed.left:
        raise Failure(f"{changed.left} were left: {why_left}")


@app.callback(invoke_without_command=True)
def show(
    context: typer.Context,
    every: Annotated[bool, typer.Option("--all", help="List every result.")] = False,
    config: Config = None,
) -> None:
    """Show what has not been delivered, and why. Retry, re-route or cancel it."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"config": config}} if config else None
        return
    from db.queue import undelivered

    site = site_from(config)
    with site.database.read() as session:
        rows, totals = undelivered.by_result(session), undelivered.summary(session)
        problems = undelivered.problems(session, site.settings.routes)
    if not rows:
        console.print("Nothing waits to be delivered.")
        return
    headings = ["Destination", "State", "Objects", "Attempts", "Since", "Last error"]
    print_table(["ID", *headings], rows if every else rows[:MAX_ROWS])
    if len(rows) > MAX_ROWS and not every:
        console.print(f"And {len(rows) - MAX_ROWS} more, which --all lists.")
    console.print()
    print_table(
        ["Destination", "Kind", "State", "Objects", "Signed"],
        [(t.destination, t.kind, t.state, t.objects, t.signed) for t in totals],
    )
    for problem in problems:
        console.print(f"{problem}. Use `cinebeat outbox retry|reroute|cancel`.", style="red")


@app.command()
def retry(
    results: Results = None,
    to: To = None,
    kinds: Kinds = None,
    refused: Refused = False,
    config: Config = None,
) -> None:
    """Try unsent objects now, with those that were refused."""
    from db.queue import undelivered

    site, chosen = site_from(config), _chosen(results, to, kinds, refused)
    with site.database.write() as session:
        changed = undelivered.retry(session, chosen, site.settings.routes, actor())
    _report(changed, "are due now", "their destination is not configured. Re-route them.")


@app.command()
def reroute(
    old: Annotated[str, typer.Option("--from", metavar="AE", help="The name that they wait for.")],
    new: Annotated[str, typer.Option("--to", metavar="AE", help="A configured destination.")],
    results: Results = None,
    kinds: Kinds = None,
    config: Config = None,
) -> None:
    """Send unsent objects to another destination, as after a change of its AE title."""
    from db.queue import undelivered

    site, chosen = site_from(config), _chosen(results, old, kinds)
    with site.database.write() as session:
        changed = undelivered.reroute(session, chosen, new, site.settings.routes, actor())
    _report(changed, f"now go to {new}", f"{new} does not take their kind.")


@app.command()
def cancel(
    results: Results = None,
    to: To = None,
    kinds: Kinds = None,
    refused: Refused = False,
    decisions: Annotated[
        bool, typer.Option("--decisions", help="Signed reports and withdrawals too.")
    ] = False,
    config: Config = None,
) -> None:
    """Give up unsent objects. `cinebeat resend` can post a current result again."""
    from db.queue import undelivered

    chosen = _chosen(results, to, kinds, refused)
    if chosen == undelivered.EVERYTHING:
        raise typer.BadParameter("say which: give IDs, --to, --kind or --refused")
    with site_from(config).database.write() as session:
        changed = undelivered.cancel(session, chosen, actor(), decisions=decisions)
    _report(changed, "are cancelled", "they carry a reviewer's decision, and need --decisions.")
