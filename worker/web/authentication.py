"""Who decides whether a person is let in: a local password, or the directory."""

import logging
from datetime import datetime, timedelta
from enum import StrEnum, auto

from db import chain, users
from db.database import now
from db.tables import User
from db.users import attempts
from db.users.accounts import namesakes
from db.users.directory import admit, update
from worker.settings.web import Directory
from worker.site import Site
from worker.web.directory import DirectoryAway, authenticate, look_up
from worker.web.passwords import password_matches

log = logging.getLogger(__name__)


class Denial(StrEnum):
    """The `reason` of a `login_failed` event."""

    UNKNOWN = auto()
    PASSWORD = auto()
    DISABLED = auto()
    NO_ROLE = auto()
    NAME_TAKEN = auto()
    DIRECTORY_AWAY = auto()
    LOCKED_OUT = auto()


GUESSES = (Denial.UNKNOWN, Denial.PASSWORD, Denial.DISABLED)


class Denied(Exception):
    def __init__(self, denial: Denial, name: str | None = None) -> None:
        """`name` is of a person who proved who they are."""
        self.denial, self.name = denial, name


def log_in(site: Site, name: str, password: str, address: str) -> str:
    """The cookie's token. A local account's password never goes to the directory."""
    with site.database.write() as session:
        attempt = attempts.begin(session, name, address)
        user = session.get(User, name) or next(iter(namesakes(session, name)), None)
    if attempt is None:
        raise Denied(Denial.LOCKED_OUT)
    directory = site.settings.web.directory
    try:
        if directory and (user is None or user.in_directory):
            return _by_directory(site, directory, user, name, password, attempt)
        return _by_password(site, user, password, attempt)
    except Denied as denied:
        with site.database.write() as session:
            known, guess = user.name if user else denied.name, denied.denial in GUESSES
            attempts.fail(session, attempt, known, denied.denial, guess=guess)
        raise


def _duration(site: Site) -> timedelta:
    return timedelta(minutes=site.settings.web.session_minutes)


def _by_password(site: Site, user: User | None, password: str, attempt: attempts.Attempt) -> str:
    matches = password_matches(user.password_hash if user else None, password)
    if user is None or user.password_hash is None:
        raise Denied(Denial.DISABLED if user else Denial.UNKNOWN)
    with site.database.write() as session:
        chain.lock(session)
        latest = session.get_one(User, user.name)
        if matches and latest.password_hash == user.password_hash:
            return users.log_in(session, latest, attempt, _duration(site))
    raise Denied(Denial.PASSWORD)


def _by_directory(
    site: Site,
    directory: Directory,
    known: User | None,
    name: str,
    password: str,
    attempt: attempts.Attempt,
) -> str:
    try:
        person = authenticate(directory, name, password)
    except DirectoryAway as error:
        log.error("the directory cannot be used: %s", error)
        raise Denied(Denial.DIRECTORY_AWAY) from error
    if person is None:
        password_matches(None, password)  # so that its speed does not tell local names apart
        raise Denied(Denial.PASSWORD if known else Denial.UNKNOWN)
    with site.database.write() as session:
        user = admit(session, person)
        if user and user.enabled:
            return users.log_in(session, user, attempt, _duration(site))
    raise Denied(Denial.NAME_TAKEN if person.role else Denial.NO_ROLE, person.name)


def recheck(site: Site, directory: Directory, name: str) -> bool:
    """Brings a directory account up to date if that is due, and says whether it did.

    While the directory is away, its last word holds for the grace period. Until that ends, only
    one request in each interval waits for it.
    """
    with site.database.read() as session:
        user, moment = session.get_one(User, name), now(session)

    def within(minutes: float, since: datetime | None) -> bool:
        return since is not None and timedelta() <= moment - since < timedelta(minutes=minutes)

    trusted = within(directory.recheck_minutes + directory.grace_minutes, user.confirmed_at)
    if trusted and within(directory.recheck_minutes, user.asked_at):
        return False
    with site.database.write() as session:
        session.get_one(User, name).asked_at = moment
    try:
        person = look_up(directory, name)
    except DirectoryAway as error:
        log.error("the directory cannot be used: %s", error)
        if trusted:
            return False
        raise
    with site.database.write() as session:
        chain.lock(session)
        if (user := session.get_one(User, name)).in_directory:
            update(session, user, person)
    return True
