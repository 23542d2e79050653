"""The schema. Times are UTC, from the database's clock."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Dialect,
    Double,
    ForeignKey,
    Index,
    MetaData,
    Text,
    TypeDecorator,
    false,
    text,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from db.states import DeliveryState, JobKind, JobStatus, ReviewState


class _Named(TypeDecorator[StrEnum]):
    """Plain text in SQL, so that a new member needs no migration."""

    impl = Text
    cache_ok = True

    def __init__(self, members: type[StrEnum]) -> None:
        super().__init__()
        self.members = members

    def process_bind_param(self, value: StrEnum | None, _: Dialect) -> str | None:
        return None if value is None else self.members(value).value

    def process_result_value(self, value: Any, _: Dialect) -> Any:
        """Any other text is left as it is, for `audit verify` to name its row."""
        return self.members(value) if value in list(self.members) else value


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map = {  # noqa: RUF012 - SQLAlchemy's own class attribute
        str: Text,
        float: Double,
        dict[str, Any]: JSON(none_as_null=True),
        list[Any]: JSON(none_as_null=True),
        JobKind: _Named(JobKind),
        JobStatus: _Named(JobStatus),
        ReviewState: _Named(ReviewState),
        DeliveryState: _Named(DeliveryState),
    }


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(
        name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where)
    )


class Study(Base):
    """A StudyInstanceUID together with a PatientID and its issuer.

    Its identity is that of its current prediction or, until there is one, of its first instance.
    """

    __tablename__ = "studies"
    __table_args__ = (
        _partial("ix_studies_waiting", "last_arrival", where="generation > queued_generation"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str | None] = mapped_column(unique=True)
    study_uid: Mapped[str] = mapped_column(index=True)
    patient_id: Mapped[str] = mapped_column(index=True)
    issuer: Mapped[str]
    patient_name: Mapped[str]
    search_name: Mapped[str] = mapped_column(
        Text().with_variant(Text(collation="C"), "postgresql"), index=True
    )
    birth_date: Mapped[str]
    study_date: Mapped[str] = mapped_column(index=True)
    accession: Mapped[str] = mapped_column(index=True)
    salt: Mapped[str]
    """Keeps the identity's digest in the audit log from being guessed once it is erased."""
    generation: Mapped[int]
    queued_generation: Mapped[int]
    last_arrival: Mapped[datetime]
    request: Mapped[dict[str, Any]]
    """The request for its next analysis."""
    erased: Mapped[bool] = mapped_column(default=False)
    identities: Mapped[list[Any] | None]
    """Each identity that its instances have carried."""


class Instance(Base):
    __tablename__ = "instances"
    __table_args__ = (
        Index("ix_instances_content", "study_id", "sha256", unique=True),
        _partial("ix_instances_expiry", "received_at", "used", where="deleted_at IS NULL"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"))
    sha256: Mapped[str] = mapped_column(index=True)
    sop_uid: Mapped[str] = mapped_column(index=True)
    size: Mapped[int] = mapped_column(BigInteger)
    sender: Mapped[str]
    generation: Mapped[int]
    received_at: Mapped[datetime]
    """When it last arrived from a PACS, or first from an archive."""
    used: Mapped[bool] = mapped_column(default=False)
    """Whether a result or a refusal rests on it."""
    deleted_at: Mapped[datetime | None]


class Job(Base):
    __tablename__ = "jobs"
    __table_args__ = (
        Index("ix_jobs_queue", "status", "priority", "id"),
        Index("ix_jobs_worklist", "attention", "id"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    generation: Mapped[int]
    kind: Mapped[JobKind]
    request: Mapped[dict[str, Any]]
    actor: Mapped[str]
    priority: Mapped[int]
    status: Mapped[JobStatus]
    attention: Mapped[int | None]
    """Its place in the worklist, highest first; null if it is not on it."""
    attempt: Mapped[int] = mapped_column(default=0)
    """Never reset, because it tells the holder of the lease from earlier holders."""
    attempts_left: Mapped[int]
    not_before: Mapped[datetime]
    """Queued: when it may next be published. Running: when its lease ends. Failed, with an
    attempt left: when it is tried again."""
    files: Mapped[list[Any]] = mapped_column(default=list)
    """The hashes of what any attempt was about to store, whether or not it then committed."""
    error: Mapped[str | None]
    created_at: Mapped[datetime]
    finished_at: Mapped[datetime | None] = mapped_column(index=True)


class Prediction(Base):
    """A result or a refusal. Only whether it is current, reviewed or moved ever changes."""

    __tablename__ = "predictions"
    __table_args__ = (
        _partial("uq_predictions_current", "study_id", where="is_current", unique=True),
        Index("ix_predictions_study", "study_id", "revision"),
    )

    id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), primary_key=True, autoincrement=False)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"))
    revision: Mapped[int]
    corrects: Mapped[int | None] = mapped_column(ForeignKey("predictions.id"))
    is_current: Mapped[bool]
    review_state: Mapped[ReviewState] = mapped_column(index=True)
    label: Mapped[str | None] = mapped_column(index=True)
    refusal_code: Mapped[str | None]
    model: Mapped[str] = mapped_column(index=True)
    software: Mapped[str]
    scanner: Mapped[str]
    selection: Mapped[str]
    """The fingerprint of its input."""
    moved_to: Mapped[int | None] = mapped_column(index=True)
    """The study of another patient under which its images arrived later, at `moved_at`."""
    moved_at: Mapped[datetime | None]
    turnaround_s: Mapped[float]
    created_at: Mapped[datetime] = mapped_column(index=True)


class Document(Base):
    """The bulk of a prediction, apart so that lists do not read it."""

    __tablename__ = "documents"

    prediction_id: Mapped[int] = mapped_column(
        ForeignKey("predictions.id"), primary_key=True, autoincrement=False
    )
    result: Mapped[dict[str, Any]]
    settings: Mapped[dict[str, Any]]
    inputs: Mapped[list[Any]]
    """The hashes of the input files, in order of arrival."""
    series: Mapped[list[Any]]
    """Why each series was used or passed over. It holds UIDs and free text, so it is erasable."""
    identity: Mapped[dict[str, Any] | None]
    """As its objects carry it. Erasable, and null in rows from before schema 0002."""
    slices: Mapped[list[Any] | None]
    """A digest of each slice's pixels. Erasable too."""


class MeasuredValue(Base):
    __tablename__ = "measurements"
    __table_args__ = (Index("ix_measurements_range", "key", "value", "prediction_id"),)

    prediction_id: Mapped[int] = mapped_column(ForeignKey("predictions.id"), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float]


class Review(Base):
    __tablename__ = "reviews"

    id: Mapped[int] = mapped_column(primary_key=True)
    prediction_id: Mapped[int] = mapped_column(ForeignKey("predictions.id"), index=True)
    reviewer: Mapped[str]
    accepted: Mapped[bool]
    label: Mapped[str | None]
    comment: Mapped[str]
    dismissal: Mapped[bool] = mapped_column(default=False, server_default=false())
    """It turned down a proposed revision, and so withdraws nothing."""
    created_at: Mapped[datetime]


class Output(Base):
    __tablename__ = "outputs"

    id: Mapped[int] = mapped_column(primary_key=True)
    prediction_id: Mapped[int] = mapped_column(ForeignKey("predictions.id"), index=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    kind: Mapped[str]
    name: Mapped[str]
    sha256: Mapped[str] = mapped_column(index=True)
    sop_class: Mapped[str | None]
    sop_uid: Mapped[str | None]
    series_uid: Mapped[str | None]
    phase: Mapped[int | None]


class Delivery(Base):
    """The outbox."""

    __tablename__ = "deliveries"
    __table_args__ = (Index("ix_deliveries_due", "state", "destination", "not_before"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    output_id: Mapped[int] = mapped_column(ForeignKey("outputs.id"), index=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    destination: Mapped[str]
    state: Mapped[DeliveryState]
    attempt: Mapped[int] = mapped_column(default=0)
    misses: Mapped[int] = mapped_column(default=0, server_default="0")
    """Attempts that certainly left nothing at the destination."""
    not_before: Mapped[datetime]
    leased_until: Mapped[datetime | None]
    error: Mapped[str | None]
    created_at: Mapped[datetime]


class Event(Base):
    """The audit log. It never holds a patient's identity, so erasure leaves it whole."""

    __tablename__ = "events"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    at: Mapped[datetime]
    actor: Mapped[str]
    kind: Mapped[str]
    study_id: Mapped[int | None] = mapped_column(index=True)
    details: Mapped[dict[str, Any]]
    hash: Mapped[str]


class ChainHead(Base):
    __tablename__ = "chain_head"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    length: Mapped[int]
    hash: Mapped[str]


class Installation(Base):
    """One row, whose id the data folder holds too."""

    __tablename__ = "installation"

    id: Mapped[str] = mapped_column(primary_key=True)
    data_dir: Mapped[str | None]
    """Where that folder was when they were paired; null until then."""


class Heartbeat(Base):
    __tablename__ = "heartbeats"

    name: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[str]
    seen_at: Mapped[datetime]


class User(Base):
    __tablename__ = "users"

    name: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[str]
    password_hash: Mapped[str | None]
    """Null once the account is disabled. Its name stays taken, because reviews carry it."""


class LoginSession(Base):
    __tablename__ = "login_sessions"

    token_hash: Mapped[str] = mapped_column(primary_key=True)
    user: Mapped[str] = mapped_column(ForeignKey("users.name"))
    csrf: Mapped[str]
    expires_at: Mapped[datetime]


class ApiToken(Base):
    __tablename__ = "api_tokens"

    token_hash: Mapped[str] = mapped_column(primary_key=True)
    user: Mapped[str] = mapped_column(ForeignKey("users.name"))
    created_at: Mapped[datetime]


class LoginAttempt(Base):
    __tablename__ = "login_attempts"

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(index=True)
    at: Mapped[datetime]
