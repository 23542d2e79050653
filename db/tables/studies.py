"""Studies and the instances that arrived for them."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    ForeignKey,
    Index,
    Text,
)
from sqlalchemy.orm import Mapped, mapped_column

from db.tables.base import Base, partial_index


class Study(Base):
    """A StudyInstanceUID together with a PatientID and its issuer.

    Its identity is that of its current prediction or, until there is one, of its first instance.
    """

    __tablename__ = "studies"
    __table_args__ = (
        partial_index("ix_studies_waiting", "last_arrival", where="generation > queued_generation"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str | None] = mapped_column(unique=True)
    study_uid: Mapped[str] = mapped_column(index=True)
    patient_id: Mapped[str] = mapped_column(index=True)
    issuer: Mapped[str]
    patient_name: Mapped[str]
    search_name: Mapped[str] = mapped_column(
        Text().with_variant(Text(collation="C"), "postgresql"), index=True
    )
    birth_date: Mapped[str]
    study_date: Mapped[str] = mapped_column(index=True)
    accession: Mapped[str] = mapped_column(index=True)
    salt: Mapped[str]
    """Keeps the identity's digest in the audit log from being guessed once it is erased."""
    generation: Mapped[int]
    queued_generation: Mapped[int]
    last_arrival: Mapped[datetime]
    request: Mapped[dict[str, Any]]
    """The request for its next analysis."""
    erased: Mapped[bool] = mapped_column(default=False)
    identities: Mapped[list[Any] | None]
    """Each identity that its instances have carried."""


class Instance(Base):
    __tablename__ = "instances"
    __table_args__ = (
        Index("ix_instances_content", "study_id", "sha256", unique=True),
        partial_index("ix_instances_expiry", "received_at", "used", where="deleted_at IS NULL"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"))
    sha256: Mapped[str] = mapped_column(index=True)
    sop_uid: Mapped[str] = mapped_column(index=True)
    size: Mapped[int] = mapped_column(BigInteger)
    sender: Mapped[str]
    generation: Mapped[int]
    received_at: Mapped[datetime]
    """When it last arrived from a PACS, or first from an archive."""
    used: Mapped[bool] = mapped_column(default=False)
    """Whether a result or a refusal rests on it."""
    deleted_at: Mapped[datetime | None]
