"""What a job is asked to do: a type for each kind. A row stores its fields as JSON."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from db.states import JobKind, Priority
from db.tables import Job


@dataclass(frozen=True)
class Live:
    """Analyse a study that a PACS sent, and awaits the result of."""

    kind: ClassVar = JobKind.ANALYSE
    priority: ClassVar = Priority.LIVE
    deliver: ClassVar = True
    replace_reviewed: ClassVar = False


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Analyse a study for an import or a re-analysis."""

    kind: ClassVar = JobKind.ANALYSE
    priority: ClassVar = Priority.BACKGROUND
    deliver: bool = False
    replace_reviewed: bool = False


@dataclass(frozen=True, kw_only=True)
class Correct:
    """Measure a prediction again, with a reviewer's changes."""

    kind: ClassVar = JobKind.CORRECT
    priority: ClassVar = Priority.INTERACTIVE
    base: int
    review_state: str
    """Of the base, as the reviewer saw it."""
    changes: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class ReportDecision:
    """Write the verified report of an acceptance, or the withdrawal of a rejection."""

    kind: ClassVar = JobKind.REVIEW
    priority: ClassVar = Priority.INTERACTIVE
    prediction: int
    review: int


@dataclass(frozen=True, kw_only=True)
class ReportRefusal:
    """Write the report that says why a study was not measured."""

    kind: ClassVar = JobKind.NOTICE
    priority: ClassVar = Priority.LIVE
    prediction: int


Analyse = Live | Batch
Request = Analyse | Correct | ReportDecision | ReportRefusal
LIVE = Live()


def stored(request: Request) -> dict[str, Any]:
    return asdict(request)


def analysis_request(fields: dict[str, Any]) -> Analyse:
    return Batch(**fields) if fields else LIVE


def request_of(job: Job) -> Request:
    match job.kind:
        case JobKind.ANALYSE:
            return analysis_request(job.request)
        case JobKind.CORRECT:
            return Correct(**job.request)
        case JobKind.REVIEW:
            return ReportDecision(**job.request)
        case JobKind.NOTICE:
            return ReportRefusal(**job.request)
