"""Keeps the accounts of a directory's people as the directory last described them."""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from db import chain
from db.database import now
from db.tables import User
from db.users import credentials
from db.users.accounts import namesakes, record_change
from db.users.names import DIRECTORY


@dataclass(frozen=True, kw_only=True)
class Person:
    id: str
    """Never given to anyone else, as a name may be."""
    name: str
    full_name: str
    role: str | None
    """`None` if they are in none of the groups, or disabled."""


def admit(session: Session, person: Person) -> User | None:
    """The account of someone who has proved who they are, unless a local one has the name."""
    chain.lock(session)
    accounts = namesakes(session, person.name)
    if user := next((each for each in accounts if each.in_directory), None):
        update(session, user, person)
        return user
    if accounts or person.role is None:
        return None
    user = User(name=person.name, role=person.role, in_directory=True)
    _confirm(session, user, person)
    session.add(user)
    details = {"user": user.name, "role": user.role, "full_name": user.full_name}
    chain.append(session, "user_added", DIRECTORY, None, **details)
    return user


def update(session: Session, user: User, person: Person | None) -> None:
    """`person` is whoever has the account's name now. Hold the chain's lock."""
    if person is None or person.role is None:
        if user.enabled:
            user.confirmed_at = None
            _shut_out(session, user)
            record_change(session, user, "removed", DIRECTORY)
        return
    enabled, role, full_name = user.enabled, user.role, user.full_name
    replaced = user.directory_id not in (None, person.id)
    user.role = person.role
    _confirm(session, user, person)
    if replaced:
        _shut_out(session, user)
    elif not enabled:
        record_change(session, user, "restored", DIRECTORY)
    if replaced or full_name != user.full_name:
        change = "person" if replaced else "full_name"
        record_change(session, user, change, DIRECTORY, was=full_name, full_name=user.full_name)
    if role != user.role:
        record_change(session, user, "role", DIRECTORY, was=role)


def _confirm(session: Session, user: User, person: Person) -> None:
    user.directory_id, user.full_name = person.id, person.full_name
    user.confirmed_at = user.asked_at = now(session)


def _shut_out(session: Session, user: User) -> None:
    credentials.end_sessions(session, user.name)
    credentials.end_tokens(session, user.name, DIRECTORY)
