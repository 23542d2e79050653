"""Accounts, login sessions, API tokens and the limit on failed logins."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import ColumnElement, delete, func, select
from sqlalchemy.orm import Session

from db import chain
from db.database import Conflict, now
from db.tables import ApiToken, LoginAttempt, LoginSession, User

ROLES = ("reviewer", "auditor", "administrator")
LOCK_OUT = timedelta(minutes=15)
FAILURES_PER_NAME, FAILURES_PER_ADDRESS = 5, 50
TOKEN_PREFIX = "cinebeat_"
TOKEN_ID_LENGTH = 12


@dataclass(frozen=True, kw_only=True)
class Login:
    name: str
    role: str
    csrf: str | None
    """`None` for a token, which no browser sends by itself."""


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def add_user(session: Session, name: str, role: str, password_hash: str, actor: str) -> None:
    if session.get(User, name):
        raise Conflict(f"There is already a user {name}.")
    session.add(User(name=name, role=role, password_hash=password_hash))
    chain.append(session, "user_added", actor, user=name, role=role)


def change_user(session: Session, name: str, actor: str, **changes: str | None) -> None:
    """Set `role` or `password_hash`. The user is logged out everywhere, and unlocked.

    A new password, or none, also revokes the account's tokens.
    """
    chain.lock(session)
    user = session.get(User, name)
    if user is None:
        raise Conflict(f"There is no user {name}.")
    for column, value in changes.items():
        setattr(user, column, value)
    session.execute(delete(LoginSession).where(LoginSession.user == name))
    session.execute(delete(LoginAttempt).where(LoginAttempt.key == _hashed(f"name {name}")))
    if "password_hash" in changes:
        _revoke(session, actor, ApiToken.user == name)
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


def log_in(
    session: Session, name: str, checked_hash: str, attempts: list[int], duration: timedelta
) -> str | None:
    """The cookie's token, of which only a hash is stored; `None` if the password has changed."""
    chain.lock(session)
    if session.get_one(User, name).password_hash != checked_hash:
        return None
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


def token_id(token_hash: str) -> str:
    """Names a token in lists and in the audit log, and opens nothing."""
    return token_hash[:TOKEN_ID_LENGTH]


def add_token(session: Session, name: str, actor: str) -> tuple[str, str]:
    """Its id, and the token. Only its hash is stored."""
    chain.lock(session)
    user = session.get(User, name)
    if user is None or user.password_hash is None:
        raise Conflict(f"There is no enabled user {name}.")
    token = TOKEN_PREFIX + secrets.token_urlsafe(32)
    row = ApiToken(token_hash=_hashed(token), user=name, created_at=now(session))
    session.add(row)
    chain.append(session, "token_added", actor, user=name, token=token_id(row.token_hash))
    return token_id(row.token_hash), token


def all_tokens(session: Session) -> list[ApiToken]:
    return list(session.scalars(select(ApiToken).order_by(ApiToken.user, ApiToken.created_at)))


def _revoke(session: Session, actor: str, *which: ColumnElement[bool]) -> int:
    rows = session.scalars(select(ApiToken).where(*which)).all()
    for row in rows:
        session.delete(row)
        chain.append(session, "token_revoked", actor, user=row.user, token=token_id(row.token_hash))
    return len(rows)


def revoke_tokens(session: Session, name: str, only: str | None, actor: str) -> int:
    """All of this account's, or the one with that id. Returns how many."""
    chain.lock(session)
    chosen = [] if only is None else [func.substr(ApiToken.token_hash, 1, TOKEN_ID_LENGTH) == only]
    if not (count := _revoke(session, actor, ApiToken.user == name, *chosen)):
        raise Conflict(f"{name} has no such token. `cinebeat users tokens` lists them.")
    return count


def find_token(session: Session, token: str) -> Login | None:
    query = select(User).join(ApiToken).where(ApiToken.token_hash == _hashed(token))
    user = session.scalar(query.where(User.password_hash.is_not(None)))
    return Login(name=user.name, role=user.role, csrf=None) if user else None
