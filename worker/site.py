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


def open_site(settings: Settings) -> Site:
    """Creates or upgrades what it needs. From here on, new files are private to this user."""
    os.umask(0o077)
    store, database = Store(settings.data_dir), Database(settings.database)
    database.migrate()
    return Site(settings, database, store)
