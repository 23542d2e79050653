"""The audit log and the head of its hash chain."""

from datetime import datetime
from typing import Any

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from db.tables.base import Base


class Event(Base):
    """The audit log. It never holds a patient's identity, so erasure leaves it whole."""

    __tablename__ = "events"
    __table_args__ = (
        Index("ix_events_kind", "kind", "id"),
        Index("ix_events_actor", "actor", "id"),
    )

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    at: Mapped[datetime] = mapped_column(index=True)
    actor: Mapped[str]
    kind: Mapped[str]
    study_id: Mapped[int | None] = mapped_column(index=True)
    details: Mapped[dict[str, Any]]
    hash: Mapped[str]


class Mention(Base):
    """An index of the jobs and predictions that each search or export names as `shown`."""

    __tablename__ = "mentions"

    job_id: Mapped[int] = mapped_column(primary_key=True)
    event_id: Mapped[int] = mapped_column(primary_key=True)


class ChainHead(Base):
    __tablename__ = "chain_head"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    length: Mapped[int]
    hash: Mapped[str]
