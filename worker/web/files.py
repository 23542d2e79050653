"""A prediction's stored files, checked and logged as they are opened."""

from pathlib import Path

from fastapi import HTTPException
from sqlalchemy import select

from db import chain
from db.queue import outbox
from db.tables import Prediction, Study
from worker.audit.views import record_file_view
from worker.site import Site


def stored_file(site: Site, prediction_id: int, name: str) -> tuple[Path, int] | None:
    """The latest file of that name, checked against its hash, and the study that it belongs to."""
    with site.database.read() as session:
        study = session.scalar(select(Study).join(Prediction).where(Prediction.id == prediction_id))
        outputs = {output.name: output for output in outbox.latest_outputs(session, prediction_id)}
    if study is None or study.erased or name not in outputs:
        return None
    if problem := site.store.problem(outputs[name].sha256):
        raise HTTPException(500, f"The stored {name} {problem}. Run `cinebeat audit verify`.")
    return site.store.path(outputs[name].sha256), study.id


def _required(site: Site, prediction_id: int, name: str) -> tuple[Path, int]:
    if (found := stored_file(site, prediction_id, name)) is None:
        raise HTTPException(404, "This result has no such file, or it has been erased.")
    return found


def viewed(site: Site, actor: str, prediction_id: int, name: str) -> Path:
    """For what a page fetches, which is part of that page's view."""
    path, study_id = _required(site, prediction_id, name)
    record_file_view(site, actor, study_id, prediction_id, name)
    return path


def opened(site: Site, actor: str, event: str, prediction_id: int, name: str) -> Path:
    found = _required(site, prediction_id, name)
    with site.database.write() as session:
        chain.append(session, event, actor, found[1], prediction=prediction_id, file=name)
    return found[0]
