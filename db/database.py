"""Connections, transactions and the clock."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    DateTime,
    ScalarSelect,
    create_engine,
    event,
    inspect,
    literal_column,
    select,
    text,
)
from sqlalchemy.orm import Session

MIGRATIONS = Path(__file__).with_name("migrations")
SCHEMA_REVISION = max(path.name[:4] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
MIGRATION_LOCK = 0x63696E65
_CLOCKS = {
    "sqlite": "strftime('%Y-%m-%d %H:%M:%f000', 'now')",
    "postgresql": "timezone('utc', clock_timestamp())",
}


class Conflict(Exception):
    """The request no longer fits what is stored. The message says what changed."""


def _prepare_sqlite(connection: Any, _: Any) -> None:
    connection.isolation_level = None
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    """A writer takes its lock first: one that upgrades from reading fails instead of waiting."""
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")


class Database:
    def __init__(self, url: str) -> None:
        sqlite = url.startswith("sqlite")
        # A frozen process must not keep its locks, and with them the audit chain, for ever.
        postgres = {
            "connect_timeout": 10,
            "options": "-c idle_in_transaction_session_timeout=60000 -c synchronous_commit=on",
        }
        self.engine = create_engine(
            url,
            hide_parameters=True,
            pool_pre_ping=not sqlite,
            max_overflow=40,
            connect_args={"timeout": 60} if sqlite else postgres,
        )
        if sqlite:
            event.listen(self.engine, "connect", _prepare_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        # SQLite has one writer, and makes the others poll with ever longer sleeps.
        self._turn: AbstractContextManager[Any] = threading.Lock() if sqlite else nullcontext()
        self._writer = self.engine.execution_options(writes=True)
        snapshot = {} if sqlite else {"isolation_level": "REPEATABLE READ"}
        self._reader = self.engine.execution_options(**snapshot)

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One snapshot. Its rows stay readable afterwards."""
        with Session(self._reader) as session:
            yield session

    def age_query(self, *moments: ScalarSelect[Any]) -> Callable[[], list[timedelta | None]]:
        """A prepared query for how long ago each moment was, cheap enough to poll with."""
        statement = select(clock(self.engine.name), *moments)

        def ages() -> list[timedelta | None]:
            with self.engine.connect() as connection:
                present, *found = connection.execute(statement).one()
            return [moment and present - moment for moment in found]

        return ages

    @contextmanager
    def scan(self) -> Iterator[Session]:
        """A snapshot that may stay open while its reader is slow."""
        with self.read() as session:
            if self.engine.name == "postgresql":
                session.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Locks are taken in one order: the study, its rows, then the head of the audit chain."""
        with self._turn, Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    def scrub(self) -> None:
        """Drop the old pages that still hold what was just erased, as far as the engine allows."""
        connection = self.engine.raw_connection()
        try:
            if self.engine.name == "sqlite":
                connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            connection.close()

    def migrate(self) -> None:
        """Create or upgrade the schema. Any number of processes may do so at once."""
        with self.engine.connect() as connection:
            if inspect(connection).has_table("alembic_version"):
                revision = connection.scalar(text("SELECT version_num FROM alembic_version"))
                if revision == SCHEMA_REVISION:
                    return
        from alembic import command, config

        with self._writer.begin() as connection:
            if self.engine.name == "postgresql":
                connection.execute(text(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"))
            alembic = config.Config(attributes={"connection": connection})
            location = str(MIGRATIONS).replace("%", "%%")
            alembic.set_main_option("script_location", location)
            command.upgrade(alembic, "head")


def clock(dialect: str) -> ColumnElement[datetime]:
    return literal_column(_CLOCKS[dialect], DateTime)


_NOW = {dialect: select(clock(dialect)) for dialect in _CLOCKS}


def now(session: Session) -> datetime:
    """The database's clock, which all hosts agree on."""
    connection = session.connection()
    return connection.execute(_NOW[connection.dialect.name]).scalar_one()
