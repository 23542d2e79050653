"""One installation: its settings, its database and its files."""

import os
from dataclasses import dataclass

from db.database import Database
from worker.settings import Settings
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
    store, database = open_store(settings), Database(settings.database)
    database.migrate()
    return Site(settings, database, store)
