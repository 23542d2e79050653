"""The filters that the command line, the pages and the API share, and their audit events."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from db import chain
from db.audit import log, queries
from pipeline.measurements import MEASUREMENTS
from worker.report import spreadsheet
from worker.report.result import from_json
from worker.site import Site

COLUMNS = list(dict.fromkeys([*queries.COLUMNS, *spreadsheet.COLUMNS]))
BATCH, RESULTS_IN_MEMORY = 1000, 50


def parse_range(text: str) -> queries.Range:
    """`lv_ef_percent:20:40`; either bound may be left empty."""
    key, *bounds = text.split(":")
    try:
        low, high = (float(bound) if bound.strip() else None for bound in bounds)
    except ValueError:
        raise ValueError(f"{text!r} is not a range such as lv_ef_percent:20:40") from None
    return queries.Range(key=key, low=low, high=high)


def check_order(name: str, first: Any, last: Any) -> None:
    """Reversed bounds match nothing, which would look like an answer."""
    if first is not None and last is not None and first > last:
        raise ValueError(f"The {name} are reversed: from {first} to {last}.")


def check(by: queries.Filter) -> None:
    """Raises `ValueError`, with a message for the person who searches."""
    check_order("study dates", by.study_from, by.study_to)
    check_order("dates of receipt", by.received_from, by.received_to)
    check_order("dates of analysis", by.analysed_from, by.analysed_to)
    for limits in by.ranges:
        if limits.key not in MEASUREMENTS:
            known = ", ".join(MEASUREMENTS)
            raise ValueError(f"{limits.key!r} is not a measurement; they are {known}")
        bounds = f"bounds of {MEASUREMENTS[limits.key].name}"
        if not all(math.isfinite(bound or 0) for bound in (limits.low, limits.high)):
            raise ValueError(f"The {bounds} must be finite.")
        check_order(bounds, limits.low, limits.high)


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
    """With every one of `COLUMNS`.

    In batches, so that a slow reader holds neither memory nor a transaction. Each batch is in the
    audit log before any of it leaves.
    """
    left = math.inf if limit is None else limit
    while left > 0:
        size = int(min(left, BATCH))
        with site.database.read() as session:
            rows = queries.audit_rows(session, by, limit=size, before=before)
        record_search(site, "exported", actor, by, rows)
        yield from _with_results(site, rows)
        if len(rows) < size:
            return
        before, left = rows[-1]["id"], left - size


def _with_results(site: Site, rows: list[queries.Row]) -> Iterator[queries.Row]:
    for start in range(0, len(rows), RESULTS_IN_MEMORY):
        some = rows[start : start + RESULTS_IN_MEMORY]
        with site.database.read() as session:
            results = queries.stored_results(session, [row["id"] for row in some])
        for row in some:
            result = from_json(results[row["id"]]) if row["id"] in results else None
            yield dict.fromkeys(COLUMNS) | spreadsheet.row(result, **row)


def all_events(site: Site, by: log.EventFilter) -> Iterator[queries.Row]:
    """Newest first, in batches."""
    before = None
    while True:
        with site.database.read() as session:
            rows = log.events(session, by, limit=BATCH, before=before)
        yield from rows
        if len(rows) < BATCH:
            return
        before = rows[-1]["id"]
