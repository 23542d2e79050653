"""The audit log and the head of its hash chain."""

from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from db.tables.base import Base


class Event(Base):
    """The audit log. It never holds a patient's identity, so erasure leaves it whole."""

    __tablename__ = "events"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    at: Mapped[datetime]
    actor: Mapped[str]
    kind: Mapped[str]
    study_id: Mapped[int | None] = mapped_column(index=True)
    details: Mapped[dict[str, Any]]
    hash: Mapped[str]


class ChainHead(Base):
    __tablename__ = "chain_head"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    length: Mapped[int]
    hash: Mapped[str]
