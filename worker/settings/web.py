"""The worklist's server."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    FilePath,
    IPvAnyNetwork,
    SecretStr,
    StringConstraints,
    model_validator,
)

from worker.settings.fields import Port, Positive, Section, ServerTls, is_loopback

LdapUrl = Annotated[str, StringConstraints(pattern=r"^ldaps?://[\w.:\[\]-]+$")]
Attribute = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9-]*$")]
Dn = Annotated[str, StringConstraints(pattern="=")]


class Directory(Section):
    urls: Annotated[tuple[LdapUrl, ...], Field(min_length=1)]
    """Tried in order. `ldap://` must offer StartTLS."""
    ca: FilePath | None = None
    """By default, the authorities that the system trusts."""
    bind_dn: str | None = None
    bind_password: SecretStr | None = None
    people: Dn
    name_attribute: Attribute = "uid"
    full_name_attribute: Attribute = "displayName"
    roles: Annotated[dict[Dn, Literal["reviewer", "auditor", "administrator"]], Field(min_length=1)]
    """By group. The first that a person is in counts."""
    timeout_seconds: Annotated[int, Field(ge=1, le=60)] = 5
    recheck_minutes: Positive = 5
    grace_minutes: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 60

    @model_validator(mode="after")
    def _binds_with_a_password(self) -> Self:
        if bool(self.bind_dn) != bool(self.bind_password):
            raise ValueError("bind_dn and CINEBEAT_WEB__DIRECTORY__BIND_PASSWORD go together")
        return self


class Web(Section):
    host: str = "127.0.0.1"
    port: Port = 8080
    session_minutes: Positive = 480
    tls: ServerTls | None = None
    tls_proxy: IPvAnyNetwork | None = None
    """The address of a proxy that provides TLS. No other peer is then given a page."""
    directory: Directory | None = None

    @model_validator(mode="after")
    def _tls_beyond_loopback(self) -> Self:
        if not (is_loopback(self.host) or self.tls or self.tls_proxy):
            raise ValueError("serving beyond loopback needs web.tls or web.tls_proxy")
        return self
