"""The worklist's server."""

from typing import Self

from pydantic import (
    IPvAnyNetwork,
    model_validator,
)

from worker.settings.fields import Port, Positive, Section, ServerTls, is_loopback


class Web(Section):
    host: str = "127.0.0.1"
    port: Port = 8080
    session_minutes: Positive = 480
    tls: ServerTls | None = None
    tls_proxy: IPvAnyNetwork | None = None
    """The address of a proxy that provides TLS. No other peer is then given a page."""

    @model_validator(mode="after")
    def _tls_beyond_loopback(self) -> Self:
        if not (is_loopback(self.host) or self.tls or self.tls_proxy):
            raise ValueError("serving beyond loopback needs web.tls or web.tls_proxy")
        return self
