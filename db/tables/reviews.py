"""Reviewers' decisions."""

from datetime import datetime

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
    dismissal: Mapped[bool] = mapped_column(default=False, server_default=false())
    """It turned down a proposed revision, and so withdraws nothing."""
    created_at: Mapped[datetime]
