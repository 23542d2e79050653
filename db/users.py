"""Accounts, login sessions and the limit on failed logins."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from db import chain
from db.database import Conflict, now
from db.tables import LoginAttempt, LoginSession, User

ROLES = ("reviewer", "auditor", "administrator")
LOCK_OUT = timedelta(minutes=15)
FAILURES_PER_NAME, FAILURES_PER_ADDRESS = 5, 50


@dataclass(frozen=True, kw_only=True)
class Login:
    name: str
    role: str
    csrf: str


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def add_user(session: Session, name: str, role: str, password_hash: str, actor: str) -> None:
    if session.get(User, name):
        raise Conflict(f"There is already a user {name}.")
    session.add(User(name=name, role=role, password_hash=password_hash))
    chain.append(session, "user_added", actor, user=name, role=role)


def change_user(session: Session, name: str, actor: str, **changes: str | None) -> None:
    """Set `role` or `password_hash`. The user is logged out everywhere, and unlocked."""
    chain.lock(session)
    user = session.get(User, name)
    if user is None:
        raise Conflict(f"There is no user {name}.")
    for column, value in changes.items():
        setattr(user, column, value)
    session.execute(delete(LoginSession).where(LoginSession.user == name))
    session.execute(delete(LoginAttempt).where(LoginAttempt.key == _hashed(f"name {name}")))
    enabled = user.password_hash is not None
    chain.append(session, "user_changed", actor, user=name, role=user.role, enabled=enabled)


def all_users(session: Session) -> list[User]:
    return list(session.scalars(select(User).order_by(User.name)))


def count_attempt(session: Session, name: str, address: str) -> list[int] | None:
    """Counted as a failure before the password is checked, so that parallel guesses count too.

    Returns the rows to remove if it succeeds, or `None` if there have been too many.
    """
    chain.lock(session)
    moment = now(session)
    session.execute(delete(LoginAttempt).where(LoginAttempt.at < moment - LOCK_OUT))
    limits = {
        _hashed(f"name {name}"): FAILURES_PER_NAME,
        _hashed(f"from {address}"): FAILURES_PER_ADDRESS,
    }
    for key, limit in limits.items():
        if (session.scalar(select(func.count()).where(LoginAttempt.key == key)) or 0) >= limit:
            return None
    rows = [LoginAttempt(key=key, at=moment) for key in limits]
    session.add_all(rows)
    session.flush()
    return [row.id for row in rows]


def log_in(session: Session, name: str, attempts: list[int], duration: timedelta) -> str:
    """Returns the cookie's token. Only its hash is stored."""
    chain.lock(session)
    token, moment = secrets.token_urlsafe(32), now(session)
    forgiven = LoginAttempt.id.in_(attempts) | (LoginAttempt.key == _hashed(f"name {name}"))
    session.execute(delete(LoginAttempt).where(forgiven))
    session.execute(delete(LoginSession).where(LoginSession.expires_at < moment))
    session.add(
        LoginSession(
            token_hash=_hashed(token),
            user=name,
            csrf=secrets.token_urlsafe(32),
            expires_at=moment + duration,
        )
    )
    chain.append(session, "login", name)
    return token


def log_out(session: Session, token: str, name: str) -> None:
    session.execute(delete(LoginSession).where(LoginSession.token_hash == _hashed(token)))
    chain.append(session, "logout", name)


def find_login(session: Session, token: str) -> Login | None:
    row = session.execute(
        select(User.name, User.role, LoginSession.csrf)
        .join(LoginSession)
        .where(LoginSession.token_hash == _hashed(token), LoginSession.expires_at > now(session))
        .where(User.password_hash.is_not(None))
    ).one_or_none()
    return Login(name=row.name, role=row.role, csrf=row.csrf) if row else None
