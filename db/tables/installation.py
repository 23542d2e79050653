"""The installation and its running processes."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from db.tables.base import Base


class Installation(Base):
    """One row, whose id the data folder holds too."""

    __tablename__ = "installation"

    id: Mapped[str] = mapped_column(primary_key=True)
    data_dir: Mapped[str | None]
    """Where that folder was when they were paired; null until then."""


class Heartbeat(Base):
    __tablename__ = "heartbeats"

    name: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[str]
    seen_at: Mapped[datetime]
