"""Which studies a re-analysis would change anything for."""

from dataclasses import replace

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from db.database import Conflict
from db.queue.requests import Batch
from db.results.history import read_history
from db.results.standing import NO_CINE, Measured, Method, Verdict, judge
from db.states import ACTIVE
from db.tables import Job, Prediction, Study


def candidates(session: Session, job_ids: list[int] | None) -> list[int]:
    """The idle cardiac studies: of these jobs, or all."""
    if missing := [number for number in job_ids or () if session.get(Job, number) is None]:
        raise Conflict(f"There is no prediction {', '.join(map(str, missing))}.")
    busy = exists().where(Job.study_id == Study.id, Job.status.in_(ACTIVE))
    cardiac = Prediction.refusal_code.is_distinct_from(NO_CINE)
    query = select(Study.id).join(Prediction).where(Prediction.is_current, cardiac)
    if job_ids:
        query = query.where(Study.id.in_(select(Job.study_id).where(Job.id.in_(job_ids))))
    return list(session.scalars(query.where(~Study.erased, ~busy).order_by(Study.id)))


def would_change(
    session: Session, study_id: int, method: Method, request: Batch, *, hold: bool
) -> bool:
    """Asks what would become of the study's latest input, were it measured by `method`."""
    history = read_history(session, study_id, hold=hold)
    latest = history.proposed or history.current
    if latest is None or latest.expired or latest.moved:
        return False
    return (
        judge(history, Measured(new=replace(latest, method=method), request=request)) != Verdict()
    )
