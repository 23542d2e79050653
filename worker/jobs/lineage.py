"""What the corrections that led to a revision add up to. Free of torch."""

from dataclasses import dataclass, field

from sqlalchemy.orm import Session

from db.queue.requests import Correct, request_of
from db.tables import Document, Job
from worker.jobs.changes import Changes


@dataclass(frozen=True, kw_only=True)
class Lineage:
    origin: int | None = None
    """The revision in which the machine drew the contours."""
    body: dict[str, float] = field(default_factory=dict)
    """The height and weight that reviewers entered."""
    redrawn: frozenset[tuple[int, int]] = frozenset()
    """Each phase and slice."""
    mended: bool = False
    """Whether any of them changed a contour, a plane or a phase."""
    overruled: frozenset[str] = frozenset()
    machine_phases: tuple[int, int] | None = None
    """ED and ES before the first correction; `None` in a revision that is the machine's own."""
    revisions: frozenset[int] = frozenset()
    """The corrected revisions whose work it holds, itself included."""


def lineage_of(session: Session, job_id: int) -> Lineage:
    if not isinstance(request := request_of(session.get_one(Job, job_id)), Correct):
        return Lineage(origin=job_id)
    changes = Changes.model_validate(request.changes)
    base = changes.restore or request.base
    earlier = lineage_of(session, base)
    body = earlier.body | changes.body
    if changes.series is not None:
        return Lineage(origin=job_id, body=body, revisions=frozenset({job_id}))
    cine = session.get_one(Document, base).result["cine"]
    return Lineage(
        origin=earlier.origin,
        body=body,
        redrawn=earlier.redrawn | {(image.phase, image.slice) for image in changes.images},
        mended=earlier.mended or bool(changes.given - {"restore", "overrule", *changes.body}),
        overruled=earlier.overruled | set(changes.overrule),
        machine_phases=earlier.machine_phases or (cine["ed_phase"], cine["es_phase"]),
        revisions=earlier.revisions | {job_id},
    )
