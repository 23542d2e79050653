"""What every table shares."""

from enum import StrEnum
from typing import Any

from sqlalchemy import (
    JSON,
    Dialect,
    Double,
    Index,
    MetaData,
    Text,
    TypeDecorator,
    text,
)
from sqlalchemy.orm import DeclarativeBase

from db.states import DeliveryState, JobKind, JobStatus, OrderState, ReviewState


class _Named(TypeDecorator[StrEnum]):
    """Plain text in SQL, so that a new member needs no migration."""

    impl = Text
    cache_ok = True

    def __init__(self, members: type[StrEnum]) -> None:
        super().__init__()
        self.members = members

    def process_bind_param(self, value: StrEnum | None, _: Dialect) -> str | None:
        return None if value is None else self.members(value).value

    def process_result_value(self, value: Any, _: Dialect) -> Any:
        """Any other text is left as it is, for `audit verify` to name its row."""
        return self.members(value) if value in list(self.members) else value


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map = {  # noqa: RUF012 - SQLAlchemy's own class attribute
        str: Text,
        float: Double,
        dict[str, Any]: JSON(none_as_null=True),
        list[Any]: JSON(none_as_null=True),
        JobKind: _Named(JobKind),
        JobStatus: _Named(JobStatus),
        ReviewState: _Named(ReviewState),
        DeliveryState: _Named(DeliveryState),
        OrderState: _Named(OrderState),
    }


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(
        name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where)
    )
