"""The queue."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    ForeignKey,
    Index,
)
from sqlalchemy.orm import Mapped, mapped_column

from db.states import JobKind, JobStatus
from db.tables.base import Base


class Job(Base):
    __tablename__ = "jobs"
    __table_args__ = (
        Index("ix_jobs_queue", "status", "priority", "id"),
        Index("ix_jobs_worklist", "attention", "id"),
        Index("ix_jobs_created", "created_at", "study_id"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    generation: Mapped[int]
    kind: Mapped[JobKind]
    request: Mapped[dict[str, Any]]
    actor: Mapped[str]
    priority: Mapped[int]
    status: Mapped[JobStatus]
    attention: Mapped[int | None]
    """Its place in the worklist, highest first; null if it is not on it."""
    severity: Mapped[int] = mapped_column(server_default="0")
    """Orders results of one `attention`, highest first."""
    attempt: Mapped[int] = mapped_column(default=0)
    """Never reset, because it tells the holder of the lease from earlier holders."""
    attempts_left: Mapped[int]
    not_before: Mapped[datetime]
    """Queued: when it may next be published. Running: when its lease ends. Failed, with an
    attempt left: when it is tried again."""
    files: Mapped[list[Any]] = mapped_column(default=list)
    """The hashes of what any attempt was about to store, whether or not it then committed."""
    error: Mapped[str | None]
    created_at: Mapped[datetime]
    finished_at: Mapped[datetime | None] = mapped_column(index=True)


Index("ix_jobs_turn", Job.attention.desc(), Job.severity.desc(), Job.study_id)
