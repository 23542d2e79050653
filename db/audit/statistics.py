"""Refusals, corrections, decisions, agreement and drift, by month, scanner or model."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from db.audit.months import Cell, tallies
from db.audit.queries import Row
from db.audit.records import changed_since, month_of, records
from db.audit.tally import COMPARED, Studies, Tally, Values
from db.database import Database, now
from db.tables import ChainHead, Event, Study

Grouping = Literal["month", "scanner", "model"]
MODEL_DIGITS = 12
BLOCK = 200


@dataclass(frozen=True)
class Statistics:
    cells: Mapping[Cell, Tally]
    open_month: str
    """The only one whose figures can still change."""

    def only(
        self,
        *,
        since: str | None = None,
        until: str | None = None,
        scanner: str | None = None,
        model: str | None = None,
    ) -> Statistics:
        """Months are written as 2026-01, and a model by the start of its id."""
        cells = {
            cell: tally
            for cell, tally in self.cells.items()
            if (since or cell.month) <= cell.month <= (until or cell.month)
            and scanner in (None, cell.scanner)
            and cell.model.startswith(model or "")
        }
        return Statistics(cells, self.open_month)

    def _grouped(self, key: Callable[[Cell], Any]) -> dict[Any, list[Tally]]:
        groups = defaultdict(list)
        for cell in sorted(self.cells, key=key):
            groups[key(cell)].append(self.cells[cell])
        return groups

    def rows(self, by: Grouping) -> list[Row]:
        """A model's studies include those that it analysed again; a month's or scanner's do not."""
        digits = MODEL_DIGITS if by == "model" else None
        return [
            {by: name}
            | Studies.total(tally.studies for tally in group).figures(with_reanalysed=by == "model")
            for name, group in self._grouped(lambda cell: getattr(cell, by)[:digits]).items()
        ]

    def values(self, measurement: str) -> Values:
        """The changes are in order of month."""
        return Values.total(self.cells[cell].values[measurement] for cell in sorted(self.cells))

    def agreement(self) -> list[Row]:
        return [{"measurement": key} | self.values(key).figures() for key in COMPARED]

    def drift(self, measurement: str) -> list[Row]:
        return [
            {"month": month, "scanner": scanner} | total.drift()
            for (month, scanner), group in self._grouped(lambda cell: cell[:2]).items()
            for total in [Values.total(tally.values[measurement] for tally in group)]
            if total.first or total.changes
        ]


class Ledger:
    """Counts every study once, in blocks, and then only the blocks that the log has named since."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._head: tuple[int, str] = 0, ""
        self._blocks: dict[int, dict[Cell, Tally]] = {}
        self._cells: dict[Cell, Tally] = {}

    def read(self) -> Statistics:
        with self._lock, self._database.scan() as session:
            length, last_hash = session.execute(select(ChainHead.length, ChainHead.hash)).one()
            self._recount(session, self._stale_blocks(session))
            self._head = length, last_hash
            return Statistics(self._cells, month_of(now(session)))

    def _stale_blocks(self, session: Session) -> set[int]:
        """All of them, if the log does not go on from where it was: a backup has been restored."""
        length, last_hash = self._head
        if session.scalar(select(Event.hash).where(Event.id == length)) != last_hash:
            newest = session.scalar(select(func.max(Study.id))) or 0
            return {*self._blocks, *range(newest // BLOCK + 1)}
        return {study_id // BLOCK for study_id in changed_since(session, length)}

    def _recount(self, session: Session, stale: set[int]) -> None:
        """Nothing is changed in place, since pages may be reading the earlier cells."""
        fresh = {
            n: tallies(records(session, range(n * BLOCK, (n + 1) * BLOCK))) for n in sorted(stale)
        }
        touched = {cell for n in stale for cell in (*fresh[n], *self._blocks.get(n, ()))}
        self._blocks |= fresh
        cells = {cell: tally for cell, tally in self._cells.items() if cell not in touched}
        for block in self._blocks.values():
            for cell in touched.intersection(block):
                cells.setdefault(cell, Tally()).add_up(block[cell])
        self._cells = cells
