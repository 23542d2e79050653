"""Asks an LDAP server, or Active Directory, about a person. Nothing is sent before TLS is up."""

import ssl
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import ldap3
from ldap3.core.exceptions import (
    LDAPBindError,
    LDAPException,
    LDAPInvalidCredentialsResult,
    LDAPOperationResult,
    LDAPStartTLSError,
)
from ldap3.utils.conv import escape_filter_chars

from db.users.directory import Person
from db.users.names import folded, is_name
from worker.settings.web import Directory

Entry = Mapping[str, list[bytes]]

IDS = ("objectGUID", "entryUUID", "nsUniqueId")
LOCKS = ("userAccountControl", "accountExpires", "pwdAccountLockedTime", "nsAccountLock")
AD_DISABLED = 0x2
AD_EPOCH = datetime(1601, 1, 1, tzinfo=UTC)
AD_IN_CHAIN = "1.2.840.113556.1.4.1941"
"""Matches members of groups within a group. Other servers ignore a rule that they lack."""
OPENLDAP_LOCKED_FOR_GOOD = b"000001010000Z"
PERSON_NAME_BYTES = 64
BIND_REFUSED = (19, 48, 49, 53)
"""RFC 4511's results for an account that is locked, has no password, another one, or is closed."""


class DirectoryAway(Exception):
    """It gave no answer that can be relied on. The message is for an administrator."""


def look_up(directory: Directory, name: str) -> Person | None:
    with _connected(directory) as connection:
        found = _find(connection, directory, name)
    return found[1] if found else None


def authenticate(directory: Directory, name: str, password: str) -> Person | None:
    """`None` if the name or the password is wrong."""
    if not password:  # which makes a bind anonymous, and succeed: RFC 4513, 5.1.2
        return None
    with _connected(directory) as connection:
        if not (found := _find(connection, directory, name)):
            return None
        try:
            _bind(connection, found[0], password)
        except LDAPOperationResult as error:
            if error.result in BIND_REFUSED:
                return None
            raise
    return found[1]


def check(directory: Directory) -> None:
    """That a server takes our own login, and holds the people's branch and every group."""
    with _connected(directory) as connection:
        for dn in (directory.people, *directory.roles):
            if not _search(connection, dn, "(objectClass=*)", ldap3.BASE):
                raise DirectoryAway(f"{dn} cannot be read")


@contextmanager
def _connected(directory: Directory) -> Iterator[ldap3.Connection]:
    """To the first server that answers."""
    problems = []
    for url in directory.urls:
        with ExitStack() as stack:
            try:
                connection = _connection(directory, url)
                stack.callback(_close, connection)
                _open(connection, directory)
            except (LDAPException, OSError) as error:
                problems.append(f"{url}: {error}")
                continue
            try:
                yield connection
            except (LDAPException, OSError) as error:
                raise DirectoryAway(f"{url}: {error}") from error
            return
    raise DirectoryAway("; ".join(problems))


class VerifiedTls(ldap3.Tls):
    """OpenSSL checks the server's name. ldap3's own check cannot match an IP address."""

    def __init__(self, ca: Path | None) -> None:
        super().__init__(validate=ssl.CERT_REQUIRED)
        self._context = ssl.create_default_context(cafile=ca)

    def wrap_socket(self, connection: ldap3.Connection, do_handshake: bool = False) -> None:
        connection.socket = self._context.wrap_socket(
            connection.socket, server_hostname=connection.server.host
        )


def _connection(directory: Directory, url: str) -> ldap3.Connection:
    server = ldap3.Server(
        url,
        tls=VerifiedTls(directory.ca),
        get_info=ldap3.NONE,
        connect_timeout=directory.timeout_seconds,
    )
    return ldap3.Connection(
        server,
        auto_referrals=False,  # a referral would carry the password to another host
        check_names=False,
        raise_exceptions=True,
        read_only=True,
        receive_timeout=directory.timeout_seconds,
    )


def _open(connection: ldap3.Connection, directory: Directory) -> None:
    connection.open()
    if not connection.server.ssl and not connection.start_tls():
        raise LDAPStartTLSError("the server did not start TLS")
    if directory.bind_dn and directory.bind_password:
        try:
            _bind(connection, directory.bind_dn, directory.bind_password.get_secret_value())
        except LDAPInvalidCredentialsResult:
            raise OSError("it does not take bind_dn with bind_password") from None


def _close(connection: ldap3.Connection) -> None:
    with suppress(LDAPException, OSError):
        connection.unbind()


def _bind(connection: ldap3.Connection, dn: str, password: str) -> None:
    """As bytes, since ldap3 drops some characters from text, and could leave an empty password."""
    if not connection.rebind(dn, password.encode(errors="replace"), authentication=ldap3.SIMPLE):
        raise LDAPBindError(connection.result["description"])


def _search(
    connection: ldap3.Connection, base: str, condition: str, scope: Any, *attributes: str
) -> list[dict[str, Any]]:
    """An answer that a limit or a referral cut short must not read as "nobody"."""
    try:
        connection.search(base, condition, scope, attributes=attributes or ldap3.NO_ATTRIBUTES)
    except LDAPOperationResult as error:
        raise DirectoryAway(f"searching {base} gave {error.description}") from error
    if connection.result["result"]:
        raise DirectoryAway(f"searching {base} gave {connection.result['description']}")
    return [each for each in connection.response or () if each["type"] == "searchResEntry"]


def _texts(entry: Entry, *attributes: str) -> list[str]:
    return [value.decode(errors="replace") for each in attributes for value in entry.get(each, ())]


def _find(
    connection: ldap3.Connection, directory: Directory, name: str
) -> tuple[str, Person] | None:
    attribute, called = directory.name_attribute, (directory.full_name_attribute, "cn")
    condition = f"(&(objectClass=person)({attribute}={escape_filter_chars(name)}))"
    wanted = {attribute, *called, *IDS, *LOCKS}
    found = _search(connection, directory.people, condition, ldap3.SUBTREE, *wanted)
    if len(found) != 1:
        return None
    dn, entry = found[0]["dn"], found[0]["raw_attributes"]
    # Servers match more loosely than we count failed logins.
    own = next((each for each in _texts(entry, attribute) if folded(each) == folded(name)), "")
    if not is_name(own):
        return None
    ids = (value.hex() for each in IDS for value in entry.get(each, ()))
    return dn, Person(
        id=next(ids, dn),
        name=own,
        full_name=next(filter(None, map(_signature, _texts(entry, *called))), own),
        role=None if _is_disabled(entry) else _role(connection, directory, dn, own),
    )


def _role(connection: ldap3.Connection, directory: Directory, dn: str, name: str) -> str | None:
    """The group is asked, since not every server keeps `memberOf`."""
    dn, name = escape_filter_chars(dn), escape_filter_chars(name)
    member = f"(|(member={dn})(uniqueMember={dn})(memberUid={name})(member:{AD_IN_CHAIN}:={dn}))"
    for group, role in directory.roles.items():
        if _search(connection, group, member, ldap3.BASE):
            return role
    return None


def _is_disabled(entry: Entry) -> bool:
    """A disabled person's entry is still found, and their tokens need no password."""
    ad_now = (datetime.now(UTC) - AD_EPOCH) / timedelta(microseconds=1) * 10
    return (
        any(int(flags) & AD_DISABLED for flags in entry.get("userAccountControl", ()))
        or any(0 < int(moment) < ad_now for moment in entry.get("accountExpires", ()))
        or OPENLDAP_LOCKED_FOR_GOOD in entry.get("pwdAccountLockedTime", ())
        or "true" in map(str.lower, _texts(entry, "nsAccountLock"))
    )


def _signature(full_name: str) -> str:
    """As one component of a DICOM person name (PS3.5, 6.2)."""
    words = "".join(c if c.isprintable() and c not in "\\^=" else " " for c in full_name).split()
    return " ".join(words).encode()[:PERSON_NAME_BYTES].decode(errors="ignore").strip()
