"""Accounts, and the ways in which they are logged in."""

from datetime import datetime

from sqlalchemy import ForeignKey, false
from sqlalchemy.orm import Mapped, mapped_column

from db.tables.base import Base


class User(Base):
    __tablename__ = "users"

    name: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[str]
    password_hash: Mapped[str | None]
    """Null once the account is disabled. Its name stays taken, because reviews carry it."""
    in_directory: Mapped[bool] = mapped_column(default=False, server_default=false())
    """The directory decides on it, and it has no password here."""
    directory_id: Mapped[str | None]
    full_name: Mapped[str | None]
    confirmed_at: Mapped[datetime | None]
    """When the directory last gave it a role. Null once the directory has said otherwise."""
    asked_at: Mapped[datetime | None]

    @property
    def enabled(self) -> bool:
        return (self.confirmed_at if self.in_directory else self.password_hash) is not None


class LoginSession(Base):
    __tablename__ = "login_sessions"

    token_hash: Mapped[str] = mapped_column(primary_key=True)
    user: Mapped[str] = mapped_column(ForeignKey("users.name"))
    csrf: Mapped[str]
    expires_at: Mapped[datetime]


class ApiToken(Base):
    __tablename__ = "api_tokens"

    token_hash: Mapped[str] = mapped_column(primary_key=True)
    user: Mapped[str] = mapped_column(ForeignKey("users.name"))
    created_at: Mapped[datetime]


class LoginAttempt(Base):
    __tablename__ = "login_attempts"

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(index=True)
    at: Mapped[datetime]
