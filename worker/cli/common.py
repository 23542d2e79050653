"""What most commands need."""

import os
import pwd
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from worker.settings import Settings
    from worker.site import Site

Config = Annotated[
    Path | None,
    typer.Option("--config", envvar="CINEBEAT_CONFIG", help="The TOML file.", show_default=False),
]
REFUSED = 3


def settings_from(config: Path | None) -> Settings:
    from worker.settings import load_settings

    return load_settings(config)


def site_from(config: Path | None) -> Site:
    from worker.site import open_site

    return open_site(settings_from(config))


def actor() -> str:
    """The account that runs the command, as the audit log names it."""
    try:
        return f"shell:{pwd.getpwuid(os.getuid()).pw_name}"
    except KeyError:
        return f"shell:{os.getuid()}"
