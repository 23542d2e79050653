"""What the rejection notes in a study have taken out of use."""

from collections.abc import Collection

from sqlalchemy import and_, exists, select, update
from sqlalchemy.orm import Session

from db import chain
from db.tables import Instance, Rejection

FOR_QUALITY = "113001"
"""The other codes say that the images may not be this patient's."""


def record(
    session: Session, study_id: int, note: str, code: str, sop_uids: Collection[str], sender: str
) -> None:
    """`note` is the hash of its file, which is kept for as long as the images that it rejects."""
    own = Instance.study_id == study_id, Instance.sha256 == note
    session.execute(update(Instance).where(*own).values(used=True))
    known = select(Rejection.sop_uid).where(Rejection.study_id == study_id, Rejection.code == code)
    if new := set(sop_uids) - set(session.scalars(known)):
        session.add_all(Rejection(study_id=study_id, sop_uid=uid, code=code) for uid in new)
        chain.append(session, "images_rejected", sender, study_id, code=code, instances=len(new))


def hashes(session: Session, study_id: int) -> set[str]:
    same = and_(Rejection.study_id == Instance.study_id, Rejection.sop_uid == Instance.sop_uid)
    query = select(Instance.sha256).join(Rejection, same).where(Rejection.study_id == study_id)
    return set(session.scalars(query))


def doubt_the_patient(session: Session, study_id: int) -> bool:
    unsafe = exists().where(Rejection.study_id == study_id, Rejection.code != FOR_QUALITY)
    return bool(session.scalar(select(unsafe)))
