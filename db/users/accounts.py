"""What an administrator does to accounts. Each change logs the account out, and unlocks it."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from db import chain
from db.database import Conflict
from db.tables import User
from db.users import attempts, credentials
from db.users.names import folded


def all_users(session: Session) -> list[User]:
    return list(session.scalars(select(User).order_by(User.name)))


def namesakes(session: Session, name: str) -> list[User]:
    """However it is spelt. The first release let two local names differ only in case."""
    return [user for user in all_users(session) if folded(user.name) == folded(name)]


def add_user(session: Session, name: str, role: str, password_hash: str, actor: str) -> None:
    chain.lock(session)
    if taken := namesakes(session, name):
        raise Conflict(f"There is already a user {taken[0].name}.")
    session.add(User(name=name, role=role, password_hash=password_hash))
    chain.append(session, "user_added", actor, user=name, role=role)


def record_change(
    session: Session, user: User, change: str, actor: str, **details: str | None
) -> None:
    state = {"user": user.name, "role": user.role, "enabled": user.enabled}
    chain.append(session, "user_changed", actor, None, change=change, **state, **details)


def _logged_out(session: Session, name: str) -> User:
    chain.lock(session)
    user = session.get(User, name)
    if user is None:
        raise Conflict(f"There is no user {name}.")
    credentials.end_sessions(session, name)
    attempts.unlock(session, name)
    return user


def _local(user: User, what: str) -> User:
    if user.in_directory:
        raise Conflict(
            f"The directory holds the {what} of {user.name}: change it there. "
            "To make it a local account, disable it, and then set a password."
        )
    return user


def _reset(
    session: Session, user: User, actor: str, password_hash: str | None, *, in_directory: bool
) -> None:
    user.password_hash, user.in_directory = password_hash, in_directory
    user.directory_id = user.full_name = user.confirmed_at = user.asked_at = None
    credentials.end_tokens(session, user.name, actor)


def set_role(session: Session, name: str, role: str, actor: str) -> None:
    user = _local(_logged_out(session, name), "role")
    was, user.role = user.role, role
    record_change(session, user, "role", actor, was=was)


def set_password(session: Session, name: str, password_hash: str, actor: str) -> None:
    user = _local(_logged_out(session, name), "password")
    _reset(session, user, actor, password_hash, in_directory=False)
    record_change(session, user, "password", actor)


def disable(session: Session, name: str, actor: str) -> None:
    """Whatever the directory says of it."""
    user = _logged_out(session, name)
    _reset(session, user, actor, None, in_directory=False)
    record_change(session, user, "disabled", actor)


def hand_over(session: Session, name: str, actor: str) -> None:
    """From now on, it belongs to whoever has this name in the directory."""
    user = _logged_out(session, name)
    _reset(session, user, actor, None, in_directory=True)
    record_change(session, user, "directory", actor)
