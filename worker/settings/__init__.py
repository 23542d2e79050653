"""Configuration: one TOML file, overridden by `CINEBEAT_*` variables, checked at start-up."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from platformdirs import user_data_path
from pydantic import (
    Field,
    SecretStr,
    StringConstraints,
    ValidationError,
    field_validator,
)
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from worker.settings.fields import (
    Folder,
    Positive,
    Section,
)
from worker.settings.pacs import Destination, Listening, Remote, Source
from worker.settings.report import Report
from worker.settings.web import Web

PREFIX = "CINEBEAT_"
NOT_SETTINGS = ("CINEBEAT_CONFIG", "CINEBEAT_TEST_")


class ConfigError(Exception):
    """The configuration cannot be used. The message names the key, and never its value."""


class Worker(Section):
    device: Annotated[str, StringConstraints(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    float32: bool = False
    per_host: Annotated[int, Field(ge=1)] = 1
    """How many workers share this host's, or this container's, processors."""
    lease_seconds: Positive = 30
    time_limit_seconds: Positive = 900
    stalled_seconds: Positive = 300
    """Readiness fails once jobs have waited this long with none finishing."""


class Retention(Section):
    unused_days: Positive = 30
    used_days: Positive | None = None
    unowned_days: Positive = 30


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_nested_delimiter="__", extra="forbid", frozen=True
    )

    data_dir: Folder = Field(default_factory=lambda: user_data_path("cinebeat"))
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    model_dir: Folder | None = None
    listener: Listening = Listening()
    web: Web = Web()
    worker: Worker = Worker()
    report: Report = Report()
    retention: Retention = Retention()
    destinations: tuple[Destination, ...] = ()
    sources: tuple[Source, ...] = ()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @field_validator("database_url")
    @classmethod
    def _known_database(cls, url: SecretStr | None) -> SecretStr | None:
        return _with_scheme(url, "postgresql+psycopg://", "postgresql://", "sqlite:///")

    @field_validator("broker_url")
    @classmethod
    def _known_broker(cls, url: SecretStr | None) -> SecretStr | None:
        return _with_scheme(url, "redis://", "rediss://")

    @field_validator("destinations", "sources")
    @classmethod
    def _distinct(cls, remotes: tuple[Remote, ...]) -> tuple[Remote, ...]:
        if len({remote.ae_title for remote in remotes}) < len(remotes):
            raise ValueError("each needs its own ae_title, which names it")
        return remotes

    @property
    def database(self) -> str:
        if self.database_url:
            return self.database_url.get_secret_value()
        return f"sqlite:///{quote(str(self.data_dir / 'cinebeat.db'))}"

    @property
    def routes(self) -> dict[str, frozenset[str]]:
        return {destination.ae_title: destination.kinds for destination in self.destinations}


def _with_scheme(url: SecretStr | None, *schemes: str) -> SecretStr | None:
    """A URL that is misread would put part of its password into error messages."""
    text = url.get_secret_value() if url else ""
    if url and not text.startswith(schemes):
        raise ValueError(f"it must start with {' or '.join(schemes)}")
    credentials = text.partition("://")[2].rpartition("@")[0]
    if not text.startswith("sqlite") and set(credentials) & set("@/?#[]"):
        raise ValueError("percent-encode any of @ / ? # [ ] in its password")
    return url


def _check_environment() -> None:
    for name in os.environ:
        key = name.removeprefix(PREFIX).partition("__")[0].lower()
        known = key in Settings.model_fields or name.startswith(NOT_SETTINGS)
        if name.startswith(PREFIX) and not known:
            raise ConfigError(f"{name}: unknown key")


def load_settings(path: Path | None = None) -> Settings:
    _check_environment()
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path} cannot be read as TOML: {error}") from None
    if private := [key for key in values if key.startswith("_")]:  # pydantic's own arguments
        raise ConfigError(f"{private[0]}: unknown key")
    try:
        return Settings(**values)
    except SettingsError as error:
        raise ConfigError(str(error)) from None
    except ValidationError as error:
        raise ConfigError("\n".join(map(_explained, error.errors()))) from None


def _explained(error: Any) -> str:
    key = ".".join(map(str, error["loc"]))
    unknown = error["type"] == "extra_forbidden"
    return f"{key}: {'unknown key' if unknown else error['msg'].removeprefix('Value error, ')}"
