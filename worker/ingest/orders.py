"""What a person may ask to have pulled, and how the service carries out such an order."""

from collections import Counter
from datetime import date

from sqlalchemy.orm import Session

from db.database import Conflict
from db.queue import orders
from db.queue.requests import Batch
from db.tables import PullOrder
from dicom_io.network.send import Rejected, Unreachable
from worker.ingest.pull import Fate, Puller
from worker.ingest.search import Query, is_plain
from worker.settings import Settings
from worker.settings.pacs import Source
from worker.site import Site
from worker.ticker import Ticker

FIRST_DAY = date(1980, 1, 1)
"""Before any cine."""


def source_named(settings: Settings, name: str | None) -> Source:
    """`None` names the only one."""
    if not settings.sources:
        raise Conflict("No source is configured. Add [[sources]] to the configuration.")
    chosen = [source for source in settings.sources if name in (None, source.ae_title)]
    if len(chosen) != 1:
        names = ", ".join(source.ae_title for source in settings.sources)
        raise Conflict(f"Choose the source to pull from, among: {names}.")
    return chosen[0]


def query_of(first_day: date | None, last_day: date | None, **exact: str | None) -> Query:
    """No slip of the hand may ask for the whole archive."""
    given = {name: value.strip() for name, value in exact.items() if value is not None}
    if not (given or first_day):
        raise Conflict("Give a study UID, an accession number, a patient id or a first day.")
    if not all(map(is_plain, given.values())):
        raise Conflict("Give one whole value of 1 to 64 characters, without * ? or \\.")
    days = first_day or FIRST_DAY, last_day or date.today()
    if days[0] > days[1]:
        raise Conflict("The first day must not be after the last day, which by default is today.")
    return Query(**given, days=days if first_day or last_day else None)


def ask(
    session: Session,
    settings: Settings,
    actor: str,
    *,
    source: str | None = None,
    study_uid: str | None = None,
    accession: str | None = None,
    patient_id: str | None = None,
    first_day: date | None = None,
    last_day: date | None = None,
    deliver: bool = False,
) -> int:
    """Stores an order, and returns its id. As in a form, an empty text counts as not given."""
    name = source_named(settings, source or None).ae_title
    exact = {"study_uid": study_uid, "accession": accession, "patient_id": patient_id}
    given = {key: value.strip() for key, value in exact.items() if value and value.strip()}
    query = query_of(first_day, last_day, **given)
    if query.days:
        given |= {"first_day": query.days[0].isoformat(), "last_day": query.days[1].isoformat()}
    return orders.add(session, name, given, query.words, actor, deliver=deliver)


def carry_out_next(site: Site, source: Source, puller: Puller) -> bool:
    """False if no order was due."""
    with site.database.read() as session:
        if (due := orders.first_due(session, source.ae_title)) is None:
            return False
    with site.database.write() as session:
        if (order := orders.claim(session, due)) is None:
            return True

    def renew() -> None:
        with site.database.write() as session:
            orders.renew(session, order)

    with Ticker("order lease", orders.LEASE.total_seconds() / 4, renew, wait_first=True):
        try:
            error = _pull_all(site, order, puller)
        except (Unreachable, Rejected, OSError) as failure:
            error = f"{source.ae_title}: {failure}"
    with site.database.write() as session:
        orders.finish(session, order, error)
    return True


def _pull_all(site: Site, order: PullOrder, puller: Puller) -> str | None:
    """Returns why some study is incomplete, or was not found."""
    exact = dict(order.query)
    days = [exact.pop(key, None) for key in ("first_day", "last_day")]
    first_day, last_day = (date.fromisoformat(day) if day else None for day in days)
    studies = puller.search(query_of(first_day, last_day, **exact))
    counts = Counter[Fate]()
    problem = f"{order.source} has no such study" if exact and not studies else None

    def is_wanted() -> bool:
        with site.database.write() as session:
            return orders.renew(session, order, studies=len(studies), counts=dict(counts))

    waiting = iter(studies)
    while is_wanted() and (study := next(waiting, None)):
        pulled = puller.pull(study, Batch(deliver=order.deliver))
        counts[pulled.fate] += 1
        problem = pulled.problem or problem
    return problem
