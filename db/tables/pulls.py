"""What is being fetched from a source, and what has been."""

from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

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
    contents: Mapped[str | None]
    """A digest of what the source listed when it was last fetched in full."""
    touched_at: Mapped[datetime]
