"""What an account may be called, and how secrets are named in the database."""

import hashlib
import re
import unicodedata

from db import chain

ROLES = ("reviewer", "auditor", "administrator")
DIRECTORY, UNKNOWN = "directory", "unknown"
"""Actors in the audit log that are no account."""
_NAME = re.compile(r"\w[\w .'@-]{0,63}(?<! )")


def is_name(text: str) -> bool:
    """It becomes a DICOM person name, and must not pass for a `shell:` actor or another."""
    return bool(_NAME.fullmatch(text)) and text not in (chain.SYSTEM, DIRECTORY, UNKNOWN)


def folded(name: str) -> str:
    """The same for every spelling that a directory takes for one name (RFC 4518)."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
