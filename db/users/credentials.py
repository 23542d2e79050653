"""Login sessions and API tokens. Only their hashes are stored."""

import secrets
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import ColumnElement, delete, func, select
from sqlalchemy.orm import Session

from db import chain
from db.database import Conflict, now
from db.tables import ApiToken, LoginSession, User
from db.users import attempts
from db.users.names import hashed

TOKEN_PREFIX = "cinebeat_"
TOKEN_ID_LENGTH = 12


@dataclass(frozen=True, kw_only=True)
class Login:
    name: str
    signature: str
    """The name that goes on a report."""
    role: str
    in_directory: bool
    csrf: str | None
    """`None` for a token, which no browser sends by itself."""


def _login(user: User | None, csrf: str | None) -> Login | None:
    if user is None or not user.enabled:
        return None
    return Login(
        name=user.name,
        signature=user.full_name or user.name,
        role=user.role,
        in_directory=user.in_directory,
        csrf=csrf,
    )


def log_in(session: Session, user: User, attempt: attempts.Attempt, duration: timedelta) -> str:
    """The cookie's token."""
    token, moment = secrets.token_urlsafe(32), now(session)
    attempts.forgive(session, attempt)
    attempts.unlock(session, user.name)
    session.execute(delete(LoginSession).where(LoginSession.expires_at < moment))
    session.add(
        LoginSession(
            token_hash=hashed(token),
            user=user.name,
            csrf=secrets.token_urlsafe(32),
            expires_at=moment + duration,
        )
    )
    by = "directory" if user.in_directory else "password"
    chain.append(session, "login", user.name, user=user.name, address=attempt.address, by=by)
    return token


def log_out(session: Session, token: str, name: str) -> None:
    session.execute(delete(LoginSession).where(LoginSession.token_hash == hashed(token)))
    chain.append(session, "logout", name, user=name)


def end_sessions(session: Session, name: str) -> None:
    session.execute(delete(LoginSession).where(LoginSession.user == name))


def find_login(session: Session, token: str) -> Login | None:
    row = session.execute(
        select(User, LoginSession.csrf)
        .join(LoginSession)
        .where(LoginSession.token_hash == hashed(token), LoginSession.expires_at > now(session))
    ).one_or_none()
    return _login(*row) if row else None


def token_id(token_hash: str) -> str:
    """Names a token in lists and in the audit log, and opens nothing."""
    return token_hash[:TOKEN_ID_LENGTH]


def add_token(session: Session, name: str, actor: str) -> tuple[str, str]:
    """Its id, and the token."""
    chain.lock(session)
    user = session.get(User, name)
    if user is None or not user.enabled:
        raise Conflict(f"There is no enabled user {name}.")
    token = TOKEN_PREFIX + secrets.token_urlsafe(32)
    row = ApiToken(token_hash=hashed(token), user=name, created_at=now(session))
    session.add(row)
    chain.append(session, "token_added", actor, user=name, token=token_id(row.token_hash))
    return token_id(row.token_hash), token


def all_tokens(session: Session) -> list[ApiToken]:
    return list(session.scalars(select(ApiToken).order_by(ApiToken.user, ApiToken.created_at)))


def end_tokens(session: Session, name: str, actor: str, *which: ColumnElement[bool]) -> int:
    rows = session.scalars(select(ApiToken).where(ApiToken.user == name, *which)).all()
    for row in rows:
        session.delete(row)
        chain.append(session, "token_revoked", actor, user=name, token=token_id(row.token_hash))
    return len(rows)


def revoke_tokens(session: Session, name: str, only: str | None, actor: str) -> int:
    """All of this account's, or the one with that id. Returns how many."""
    chain.lock(session)
    chosen = [] if only is None else [func.substr(ApiToken.token_hash, 1, TOKEN_ID_LENGTH) == only]
    if not (count := end_tokens(session, name, actor, *chosen)):
        raise Conflict(f"{name} has no such token. `cinebeat users tokens` lists them.")
    return count


def find_token(session: Session, token: str) -> Login | None:
    query = select(User).join(ApiToken).where(ApiToken.token_hash == hashed(token))
    return _login(session.scalar(query), None)
