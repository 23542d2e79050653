"""What is being fetched from a source, and what has been."""

from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from db.states import OrderState
from db.tables.base import Base


class Pull(Base):
    """One study of a source. Once it has been fetched, only digests remain."""

    __tablename__ = "pulls"

    key: Mapped[str] = mapped_column(primary_key=True)
    """A digest of its StudyInstanceUID."""
    study_uid: Mapped[str | None] = mapped_column(index=True)
    """Set while it is being fetched, which keeps a part of it from being analysed."""
    request: Mapped[dict[str, Any]]
    """For the images that a C-MOVE brings to the listener."""
    patient: Mapped[str | None]
    """A digest of the patient whom the source lists it under."""
    mover: Mapped[str | None]
    """The source's AE title, if it is fetched by C-MOVE."""
    first_sender: Mapped[str | None]
    """The kind of sender that its first image at the listener came from."""
    contents: Mapped[str | None]
    """A digest of what the source listed when it was last fetched in full."""
    touched_at: Mapped[datetime]


class PullOrder(Base):
    """A pull that the service is to carry out."""

    __tablename__ = "pull_orders"

    id: Mapped[int] = mapped_column(primary_key=True)
    source: Mapped[str]
    query: Mapped[dict[str, Any]]
    """It may name a patient, so it is emptied when the order ends."""
    asked: Mapped[str]
    """The query in words that name nobody."""
    deliver: Mapped[bool]
    actor: Mapped[str]
    state: Mapped[OrderState]
    attempt: Mapped[int] = mapped_column(default=0)
    studies: Mapped[int | None]
    """How many the source has."""
    counts: Mapped[dict[str, Any]]
    """How many have met each fate so far."""
    error: Mapped[str | None]
    created_at: Mapped[datetime]
    touched_at: Mapped[datetime]
