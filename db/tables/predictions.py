"""Results and refusals, their values and their files."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    ForeignKey,
    Index,
)
from sqlalchemy.orm import Mapped, mapped_column

from db.states import ReviewState
from db.tables.base import Base, partial_index


class Prediction(Base):
    """A result or a refusal. Only whether it is current, reviewed or moved ever changes."""

    __tablename__ = "predictions"
    __table_args__ = (
        partial_index("uq_predictions_current", "study_id", where="is_current", unique=True),
        Index("ix_predictions_study", "study_id", "revision"),
    )

    id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), primary_key=True, autoincrement=False)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"))
    revision: Mapped[int]
    corrects: Mapped[int | None] = mapped_column(ForeignKey("predictions.id"))
    is_current: Mapped[bool]
    review_state: Mapped[ReviewState] = mapped_column(index=True)
    label: Mapped[str | None] = mapped_column(index=True)
    refusal_code: Mapped[str | None]
    model: Mapped[str] = mapped_column(index=True)
    software: Mapped[str]
    scanner: Mapped[str]
    selection: Mapped[str]
    """The fingerprint of its input."""
    moved_to: Mapped[int | None] = mapped_column(index=True)
    """The study of another patient under which its images arrived later, at `moved_at`."""
    moved_at: Mapped[datetime | None]
    turnaround_s: Mapped[float]
    created_at: Mapped[datetime] = mapped_column(index=True)


class Document(Base):
    """The bulk of a prediction, apart so that lists do not read it."""

    __tablename__ = "documents"

    prediction_id: Mapped[int] = mapped_column(
        ForeignKey("predictions.id"), primary_key=True, autoincrement=False
    )
    result: Mapped[dict[str, Any]]
    settings: Mapped[dict[str, Any]]
    inputs: Mapped[list[Any]]
    """The hashes of the input files, in order of arrival."""
    series: Mapped[list[Any]]
    """Why each series was used or passed over. It holds UIDs and free text, so it is erasable."""
    identity: Mapped[dict[str, Any] | None]
    """As its objects carry it. Erasable, and null in rows from before schema 0002."""
    slices: Mapped[list[Any] | None]
    """A digest of each slice's pixels. Erasable too."""


class MeasuredValue(Base):
    __tablename__ = "measurements"
    __table_args__ = (Index("ix_measurements_range", "key", "value", "prediction_id"),)

    prediction_id: Mapped[int] = mapped_column(ForeignKey("predictions.id"), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float]
    low: Mapped[float | None]
    high: Mapped[float | None]
    """The ends of its interval, as the result has them."""


class Output(Base):
    __tablename__ = "outputs"

    id: Mapped[int] = mapped_column(primary_key=True)
    prediction_id: Mapped[int] = mapped_column(ForeignKey("predictions.id"), index=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    kind: Mapped[str]
    name: Mapped[str]
    sha256: Mapped[str] = mapped_column(index=True)
    sop_class: Mapped[str | None]
    sop_uid: Mapped[str | None]
    series_uid: Mapped[str | None]
    phase: Mapped[int | None]
