"""The listener, and the archives that cinebeat talks to."""

import re
from typing import Annotated, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    Field,
    FilePath,
    HttpUrl,
    IPvAnyNetwork,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from worker.settings.fields import (
    AeTitle,
    ClientTls,
    Port,
    Positive,
    Section,
    ServerTls,
    is_loopback,
)
from worker.settings.report import Kind

Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
"""The name of an environment variable."""


class ListenerTls(ServerTls):
    ca: FilePath
    """Callers must show a certificate that this authority signed."""


class Caller(Section):
    ae_title: AeTitle
    address: IPvAnyNetwork | None = None


class Listening(Section):
    host: str = "127.0.0.1"
    port: Port = 11112
    ae_title: AeTitle = "CINEBEAT"
    quiet_seconds: Annotated[float, Field(ge=0, le=86400)] = 60
    allowed_callers: tuple[Caller, ...] = ()
    max_associations: Annotated[int, Field(ge=1)] = 16
    max_object_mb: Positive = 600
    min_free_mb: Annotated[float, Field(ge=0)] = 1000
    tls: ListenerTls | None = None

    @model_validator(mode="after")
    def _callers_beyond_loopback(self) -> Self:
        if not (is_loopback(self.host) or self.allowed_callers):
            raise ValueError("listening beyond loopback needs listener.allowed_callers")
        return self


class Remote(Section):
    """An archive that is reached by DIMSE (`host`, `port`) or by DICOMweb (`url`)."""

    ae_title: AeTitle
    url: str | None = None
    host: Annotated[str | None, Field(validate_default=True)] = None
    port: Annotated[Port | None, Field(validate_default=True)] = None
    timeout_seconds: Positive = 60
    tls: ClientTls | None = None
    token_env: Variable | None = None
    user: Annotated[str, StringConstraints(pattern=r"^[^:]+$")] | None = None
    password_env: Variable | None = None
    allow_plain_http: bool = False

    @field_validator("url")
    @classmethod
    def _base_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if "@" in url:
            raise ValueError("it must hold no password: give user and password_env")
        try:
            parsed = HttpUrl(url)
        except ValueError:
            raise ValueError("it must be a URL that starts with https:// or http://") from None
        if parsed.query is not None or parsed.fragment is not None:
            raise ValueError("it must end with the service's path, such as /dicom-web")
        return str(parsed).rstrip("/")

    @field_validator("host", "port")
    @classmethod
    def _one_transport(cls, value: object, info: ValidationInfo) -> object:
        if "url" in info.data and (value is None) == (info.data["url"] is None):
            raise ValueError("give host and port for DIMSE, or url alone for DICOMweb")
        return value

    @field_validator("token_env", "password_env")
    @classmethod
    def _not_a_setting(cls, name: str | None) -> str | None:
        if name and name.startswith("CINEBEAT_"):
            raise ValueError("variables that start with CINEBEAT_ are settings: choose another")
        return name

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if bool(self.user) != bool(self.password_env) or (self.user and self.token_env):
            raise ValueError("give token_env, or user with password_env")
        if self.url is None:
            if self.user or self.token_env or self.allow_plain_http:
                raise ValueError("token_env, user and allow_plain_http need url")
        elif (parts := urlsplit(self.url)).scheme == "http":
            if self.tls:
                raise ValueError("tls needs a url that starts with https://")
            if not (is_loopback(parts.hostname or "") or self.allow_plain_http):
                raise ValueError("plain HTTP beyond loopback needs allow_plain_http; use https://")
        return self

    @property
    def address(self) -> str:
        return self.url or f"{self.host}:{self.port}"


class Destination(Remote):
    objects: frozenset[Kind] = frozenset(get_args(Kind))
    rejection_notes: bool = False

    @property
    def kinds(self) -> frozenset[str]:
        return frozenset({*self.objects, *(["rejection"] if self.rejection_notes else [])})


class Source(Remote):
    retrieve: Literal["auto", "get", "move"] = "auto"
    studies_per_minute: Positive = 30
    study_description: re.Pattern[str] | None = None
    """Of the studies that a search by dates or patient finds, only these are fetched."""
    poll_minutes: Positive | None = None
    poll_days: Annotated[int, Field(ge=0, le=14)] = 1
    fetch_previous: bool = False
