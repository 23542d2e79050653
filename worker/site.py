"""One installation: its settings, its database and its files."""

import os
from dataclasses import dataclass

from db.database import Database
from worker.settings import ConfigError, Settings
from worker.store import Store


@dataclass(frozen=True)
class Site:
    settings: Settings
    database: Database
    store: Store


def open_store(settings: Settings) -> Store:
    """From here on, new files are private to this user."""
    os.umask(0o077)
    return Store(settings.data_dir)


def open_site(settings: Settings) -> Site:
    """Creates or upgrades what it needs."""
    store, mark = open_store(settings), settings.data_dir / "uses-database-url"
    # Otherwise a command that lacks the service's environment would use a new, empty database.
    if mark.exists() and not settings.database_url:
        raise ConfigError(
            f"database_url: {settings.data_dir} has been used with one, and none is set. Set "
            f"CINEBEAT_DATABASE_URL as the service does, or delete {mark} to use SQLite."
        )
    database = Database(settings.database)
    database.migrate()
    if settings.database_url and not mark.exists():
        mark.touch()
    return Site(settings, database, store)
