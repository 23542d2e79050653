"""Logs that someone has looked at a study, once for a page and all that the page fetches."""

from datetime import timedelta

from db import chain
from db.audit.log import has_viewed
from worker.site import Site

ONE_VISIT = timedelta(minutes=10)


def record_file_view(site: Site, actor: str, study_id: int, prediction_id: int, name: str) -> None:
    """A file that is fetched without its page is a view of its own."""
    with site.database.read() as session:
        if has_viewed(session, actor, study_id, within=ONE_VISIT):
            return
    with site.database.write() as session:
        chain.append(session, "viewed", actor, study_id, prediction=prediction_id, file=name)
