"""The entry point."""

import gc
import sys
from typing import Annotated

import typer

from worker import __version__
from worker.cli import admin, audit, erase, models, run, studies, users
from worker.cli.terminal import Failure
from worker.threads import wait_without_spinning

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for group in (studies, run, models, admin, erase):
    app.add_typer(group.app)
app.add_typer(audit.app, name="audit")
app.add_typer(users.app, name="users")


@app.callback(invoke_without_command=True)
def cinebeat(version: Annotated[bool, typer.Option("--version", help="Print it.")] = False) -> None:
    """Cardiac cine MRI analysis behind a PACS. Research use, not a medical device."""
    if version:
        print(__version__)
        raise typer.Exit


def _explained(error: Exception) -> tuple[str, int] | None:
    """A message and an exit status, for an error that is not a bug."""
    from sqlalchemy.exc import OperationalError

    from db.database import Conflict
    from pipeline.networks.model_folder import ModelError
    from worker.logs import safe_text
    from worker.settings import ConfigError

    if isinstance(error, ConfigError):
        return f"Configuration: {error}", 2
    if isinstance(error, OperationalError):
        return f"The database cannot be used ({safe_text(error)}). Try `cinebeat doctor`.", 1
    return (str(error), 1) if isinstance(error, Failure | Conflict | ModelError | OSError) else None


def main() -> None:
    # At the default of 700, collections take a fifth of the time that imports and parsing do.
    gc.set_threshold(200_000)
    wait_without_spinning()
    try:
        app(prog_name="cinebeat")
    except Exception as error:
        if (explained := _explained(error)) is None:
            raise
        print(explained[0], file=sys.stderr)
        sys.exit(explained[1])
    finally:
        gc.freeze()  # or the interpreter would walk every object several times as it ends
