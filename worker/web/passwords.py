"""Argon2 password hashes."""

import threading
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

MIN_LENGTH = 12

_hasher = PasswordHasher()
_few_at_once = threading.Semaphore(2)
"""Each check takes 64 MB, and anyone who can reach the login page can ask for one."""


def hash_password(password: str) -> str:
    return _hasher.hash(password)


@cache
def _decoy() -> str:
    return hash_password("")


def password_matches(password_hash: str | None, password: str) -> bool:
    """Takes as long for an unknown user as for a known one."""
    try:
        with _few_at_once:
            _hasher.verify(password_hash or _decoy(), password)
    except VerificationError:
        return False
    return password_hash is not None
