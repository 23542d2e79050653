"""The filters that the command line, the pages and the API share, and their audit events."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict

from db import chain
from db.audit import queries
from pipeline.measurements import MEASUREMENTS
from worker.site import Site


def parse_range(text: str) -> queries.Range:
    """`lv_ef_percent:20:40`; either bound may be left empty."""
    key, *bounds = text.split(":")
    try:
        low, high = (float(bound) if bound.strip() else None for bound in bounds)
    except ValueError:
        raise ValueError(f"{text!r} is not a range such as lv_ef_percent:20:40") from None
    if key not in MEASUREMENTS:
        raise ValueError(f"{key!r} is not a measurement; they are {', '.join(MEASUREMENTS)}")
    if not all(bound is None or math.isfinite(bound) for bound in (low, high)):
        raise ValueError(f"the bounds of {text!r} must be finite")
    return queries.Range(key=key, low=low, high=high)


def record_search(
    site: Site, kind: str, actor: str, by: queries.Filter, shown: Iterable[queries.Row]
) -> None:
    """The log says which filters were used but not their values, which may name a patient."""
    used = [name for name, value in asdict(by).items() if value]
    with site.database.write() as session:
        chain.append(session, kind, actor, filters=used, shown=[row["id"] for row in shown])


def exported_rows(
    site: Site, actor: str, by: queries.Filter, limit: int | None = None, before: int | None = None
) -> Iterator[queries.Row]:
    """In batches, so that a slow reader holds neither memory nor a transaction.

    Each batch is in the audit log before any of it leaves.
    """
    left = math.inf if limit is None else limit
    while left > 0:
        size = int(min(left, 1000))
        with site.database.read() as session:
            rows = queries.audit_rows(session, by, limit=size, before=before)
        record_search(site, "exported", actor, by, rows)
        yield from rows
        if len(rows) < size:
            return
        before, left = rows[-1]["id"], left - size
