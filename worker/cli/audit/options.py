"""What the audit commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

Id = Annotated[int, typer.Argument(metavar="ID", min=1, max=2**31 - 1)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
EVENT = {"id": "Event", "at": "When (UTC)", "actor": "Who", "kind": "Kind"}


@contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
