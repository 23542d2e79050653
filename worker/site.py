"""One installation: its settings, its database and its files."""

import os
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from db import files
from db.database import Database
from db.tables import Installation, Study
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
    # Otherwise a command that lacks the service's environment would make a new, empty database.
    if mark.exists() and not settings.database_url:
        raise ConfigError(
            f"database_url: {settings.data_dir} has been used with one, and none is set. Set "
            "CINEBEAT_DATABASE_URL as the service does."
        )
    database = Database(settings.database)
    database.migrate()
    with database.read() as session:
        installation = session.scalars(select(Installation)).one()
    if not (installation.data_dir and installation.id == store.installation_id()):
        with database.write() as session:
            _pair(session, store)
    if settings.database_url and not mark.exists():
        mark.touch()
    return Site(settings, database, store)


def _pair(session: Session, store: Store) -> None:
    """With another's folder, erasure would delete nothing, and every file would seem unowned."""
    installation = session.scalars(select(Installation).with_for_update()).one()
    marked = store.installation_id()
    if marked != installation.id:
        if not _may_pair(session, store, installation, marked):
            known = f", whose data_dir is {installation.data_dir}" if installation.data_dir else ""
            raise ConfigError(
                f"data_dir: {store.root} does not belong to this database{known}. "
                "Give the service's own --config, and its database_url."
            )
        store.set_installation_id(installation.id)
    installation.data_dir = str(store.root)


def _may_pair(
    session: Session, store: Store, installation: Installation, marked: str | None
) -> bool:
    """If the folder has the database's files, or neither has any past."""
    if marked and installation.data_dir:
        return False
    if sample := files.sample(session):
        return any(store.path(sha256).exists() for sha256 in sample)
    has_studies = session.scalar(select(Study.id).limit(1)) is not None
    return not (marked or installation.data_dir) and (has_studies or not any(store.listing()))
