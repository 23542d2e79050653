"""The listener, and the archives that cinebeat talks to."""

from typing import Annotated, Self

from pydantic import (
    Field,
    FilePath,
    IPvAnyNetwork,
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


class Destination(Section):
    ae_title: AeTitle
    host: str
    port: Port
    objects: frozenset[Kind] = frozenset({"seg", "sr", "map", "summary"})
    timeout_seconds: Positive = 60
    tls: ClientTls | None = None
