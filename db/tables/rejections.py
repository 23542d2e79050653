"""Images that the PACS has taken out of use."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from db.tables.base import Base


class Rejection(Base):
    """One instance that a rejection note lists, whether or not it has arrived."""

    __tablename__ = "rejections"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), primary_key=True)
    sop_uid: Mapped[str] = mapped_column(primary_key=True)
    code: Mapped[str] = mapped_column(primary_key=True)
    """The note's title."""
