"""The limit on failed logins."""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from db import chain
from db.database import now
from db.tables import LoginAttempt
from db.users.names import UNKNOWN, folded, hashed

LOCK_OUT_MINUTES = 15
FAILURES = {"name": 5, "address": 50}


@dataclass(frozen=True, kw_only=True)
class Attempt:
    address: str
    rows: tuple[int, ...]
    last_for: tuple[str, ...]
    """What is locked if it fails: the name, the address, both or neither."""


def _name_key(name: str) -> str:
    return hashed(f"name {folded(name)}")


def begin(session: Session, name: str, address: str) -> Attempt | None:
    """Counted as a failure before the password is checked, so that parallel guesses count too.

    `None` if there have been too many.
    """
    chain.lock(session)
    moment = now(session)
    expired = LoginAttempt.at < moment - timedelta(minutes=LOCK_OUT_MINUTES)
    session.execute(delete(LoginAttempt).where(expired))
    keys = {"name": _name_key(name), "address": hashed(f"from {address}")}
    left = {
        by: FAILURES[by] - (session.scalar(select(func.count()).where(LoginAttempt.key == k)) or 0)
        for by, k in keys.items()
    }
    if min(left.values()) <= 0:
        return None
    rows = [LoginAttempt(key=key, at=moment) for key in keys.values()]
    session.add_all(rows)
    session.flush()
    last_for = tuple(by for by in left if left[by] == 1)
    return Attempt(address=address, rows=tuple(row.id for row in rows), last_for=last_for)


def forgive(session: Session, attempt: Attempt) -> None:
    session.execute(delete(LoginAttempt).where(LoginAttempt.id.in_(attempt.rows)))


def unlock(session: Session, name: str) -> None:
    session.execute(delete(LoginAttempt).where(LoginAttempt.key == _name_key(name)))


def fail(session: Session, attempt: Attempt, user: str | None, reason: str, *, guess: bool) -> None:
    """Only a guess counts. No `user` for a name that is no account's: it may be a password."""
    address = attempt.address
    chain.append(
        session, "login_failed", user or UNKNOWN, user=user, address=address, reason=reason
    )
    if not guess:
        forgive(session, attempt)
        return
    for by in attempt.last_for:
        chain.append(
            session,
            "locked_out",
            chain.SYSTEM,
            by=by,
            user=user if by == "name" else None,
            address=address,
            minutes=LOCK_OUT_MINUTES,
        )
