"""`cinebeat audit`."""

import typer

from worker.cli.audit import checks, history, lists, statistics

app = typer.Typer(no_args_is_help=True, help="Ask what was said, when, and why.")
app.command("list")(lists.list_predictions)
app.command()(history.show)
app.command()(history.compare)
app.command()(lists.events)
app.command()(checks.verify)
app.command()(checks.replay)
app.command()(statistics.stats)
