"""Reviewers' decisions."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    ForeignKey,
    false,
)
from sqlalchemy.orm import Mapped, mapped_column

from db.tables.base import Base


class Review(Base):
    __tablename__ = "reviews"

    id: Mapped[int] = mapped_column(primary_key=True)
    prediction_id: Mapped[int] = mapped_column(ForeignKey("predictions.id"), index=True)
    reviewer: Mapped[str]
    accepted: Mapped[bool]
    label: Mapped[str | None]
    comment: Mapped[str]
    impression: Mapped[str | None]
    """The reviewer's own text, in place of the result's."""
    wall_motion: Mapped[list[Any] | None]
    """For each of the 16 AHA segments, the reviewer's score or null."""
    dismissal: Mapped[bool] = mapped_column(default=False, server_default=false())
    """It turned down a proposed revision, and so withdraws nothing."""
    created_at: Mapped[datetime]
