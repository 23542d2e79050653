"""What is sent to each destination."""

from datetime import datetime

from sqlalchemy import (
    ForeignKey,
    Index,
)
from sqlalchemy.orm import Mapped, mapped_column

from db.states import DeliveryState
from db.tables.base import Base, partial_index


class Delivery(Base):
    """The outbox."""

    __tablename__ = "deliveries"
    __table_args__ = (
        Index("ix_deliveries_due", "state", "destination", "not_before"),
        partial_index("ix_deliveries_leased", "leased_until", where="leased_until IS NOT NULL"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    output_id: Mapped[int] = mapped_column(ForeignKey("outputs.id"), index=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    destination: Mapped[str]
    state: Mapped[DeliveryState]
    priority: Mapped[int] = mapped_column(server_default="1")
    attempt: Mapped[int] = mapped_column(default=0)
    misses: Mapped[int] = mapped_column(default=0, server_default="0")
    """Attempts that certainly left nothing at the destination."""
    not_before: Mapped[datetime]
    leased_until: Mapped[datetime | None]
    error: Mapped[str | None]
    created_at: Mapped[datetime]
