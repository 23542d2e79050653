"""Which of the store's files the database's rows own."""

from collections.abc import Collection

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from db.tables import Instance, Output, Prediction, Study

BATCH = 5000


def _images() -> Select[str]:
    return select(Instance.sha256).where(Instance.deleted_at.is_(None))


def _outputs() -> Select[str]:
    return select(Output.sha256).join(Prediction).join(Study).where(~Study.erased)


def _among(session: Session, hashes: Collection[str], *queries: Select[str]) -> set[str]:
    ordered, found = list(hashes), set[str]()
    for start in range(0, len(ordered), BATCH):
        for query in queries:
            chosen = query.selected_columns[0].in_(ordered[start : start + BATCH])
            found.update(session.scalars(query.where(chosen)))
    return found


def owned(session: Session, hashes: Collection[str]) -> set[str]:
    return _among(session, hashes, _images(), _outputs())


def erased(session: Session, hashes: Collection[str]) -> set[str]:
    """Those that an erased study once had."""
    images = select(Instance.sha256).join(Study).where(Study.erased)
    outputs = select(Output.sha256).join(Prediction).join(Study).where(Study.erased)
    return _among(session, hashes, images, outputs)


def sample(session: Session, size: int = 10) -> list[str]:
    """Some files that the database's own data folder must hold."""
    images = session.scalars(_images().order_by(Instance.id.desc()).limit(size))
    return [*images, *session.scalars(_outputs().order_by(Output.id.desc()).limit(size))]
