"""Five years of made-up studies, written straight into the tables. Their chain does not verify.

One study in 40 is refused and one in five corrected. All but the newest are decided.
"""

import json
import random
from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Table, func, insert, select, text, update
from sqlalchemy.orm import Session

from db import tables
from db.audit.tally import COMPARED
from db.database import Database
from pipeline.measurements import PATTERNS

PREDICTIONS, UNDECIDED, BATCH = 100_000, 500, 5000
TABLES = (
    *(tables.Study, tables.Job, tables.Prediction, tables.Document, tables.MeasuredValue),
    *(tables.Review, tables.Event, tables.Mention),
)


class _Archive:
    def __init__(self, session: Session) -> None:
        self.rows: defaultdict[Any, list[dict[str, Any]]] = defaultdict(list)
        self.last = {
            table: session.scalar(select(func.max(table.id))) or 0
            for table in (tables.Study, tables.Job, tables.Review, tables.Event)
        }
        real = session.get_one(tables.Document, 1).result
        self._result = real | {"curves": {}, "bases": {}, "segments": {}, "ranges": {}}
        self._result["diagnosis"] = real["diagnosis"] | {"steps": []}
        self._rng, self._at = random.Random(0), datetime(2020, 1, 1)

    def _add(self, table: Any, **row: Any) -> int:
        self.last[table] += 1
        self.rows[table].append({"id": self.last[table], **row})
        return self.last[table]

    def _event(self, kind: str, actor: str, study: int | None = None, **details: Any) -> None:
        own = {"at": self._at, "actor": actor, "kind": kind, "study_id": study}
        number = self._add(tables.Event, **own, details=details, hash="0" * 64)
        shown = details.get("shown", ())
        self.rows[tables.Mention] += [{"job_id": n, "event_id": number} for n in shown]

    def add_study(self) -> None:
        self._at += timedelta(minutes=30)
        n, reader = self.last[tables.Study] + 1, f"reader{self._rng.randrange(5)}"
        self._add(
            tables.Study,
            **{"study_uid": f"1.{n}", "patient_id": f"P{n}", "accession": f"A{n}"},
            **{"patient_name": f"Name{n}", "search_name": f"name{n}"},
            **dict.fromkeys(("issuer", "birth_date", "salt"), ""),
            **{"study_date": f"{self._at:%Y%m%d}", "last_arrival": self._at, "request": {}},
            **{"generation": 1, "queued_generation": 1, "erased": False},
        )
        decided = self.last[tables.Job] < PREDICTIONS - UNDECIDED
        state = "unreviewed" if not decided else "rejected" if n % 90 == 1 else "accepted"
        values = {key: round(self._rng.uniform(10, 80), 1) for key in COMPARED}
        if n % 40 == 0:
            number = self._prediction(n, "refused", "unreviewed", {})
        elif n % 5 == 2:
            base = self._prediction(n, "superseded", "unreviewed", values)
            values = {key: round(v + self._rng.gauss(0, 3), 1) for key, v in values.items()}
            number = self._prediction(n, "analysed", state, values, base)
        else:
            number = self._prediction(n, "analysed", state, values)
        if decided and n % 40:
            self._event("viewed", reader, n, prediction=number)
            review = self._add(
                tables.Review,
                **{"prediction_id": number, "reviewer": reader, "accepted": state == "accepted"},
                **{"comment": "", "dismissal": False, "created_at": self._at},
            )
            self._event("reviewed", reader, n, prediction=number, review=review, decision=state)
        if n % 20 == 0:
            self._event("login", reader)
            shown = list(range(max(number - 50, 1), number))
            self._event("searched" if n % 200 else "exported", reader, filters=[], shown=shown)

    def _prediction(
        self, study: int, status: str, state: str, values: dict[str, float], base: int | None = None
    ) -> int:
        own, current = {"study_id": study, "created_at": self._at}, status != "superseded"
        waits = status == "analysed" and state == "unreviewed"
        number = self._add(
            tables.Job,
            **own,
            **{"kind": "correct" if base else "analyse", "status": status, "actor": "system"},
            request={"base": base, "review_state": "unreviewed", "changes": {}} if base else {},
            **{"generation": 1, "priority": 1, "not_before": self._at, "files": []},
            **{"attempts_left": 0, "attempt": 1},
            attention=self._rng.randrange(20, 24) if waits else 0 if current else None,
        )
        self.rows[tables.Prediction].append(
            {"id": number, **own, "revision": 2 if base else 1, "corrects": base}
            | {"is_current": current, "review_state": state, "turnaround_s": 65}
            | {"label": self._rng.choice(list(PATTERNS)) if values else None}
            | {"refusal_code": None if values else "missing_phases"}
            | {"model": "ab"[2 * number > PREDICTIONS] * 64, "scanner": f"Scanner {study % 3}"}
            | {"software": "", "selection": ""}
        )
        self.rows[tables.Document].append(
            {"prediction_id": number, "result": self._result}
            | {"settings": {}, "inputs": [], "series": []}
        )
        self.rows[tables.MeasuredValue] += [
            {"prediction_id": number, "key": key, "value": v, "low": v - 5, "high": v + 5}
            for key, v in values.items()
        ]
        kind = "corrected" if base else "analysed" if values else "refused"
        self._event(kind, "system", study, prediction=number, current=True)
        return number


def _insert(session: Session, table: Table, rows: list[dict[str, Any]]) -> None:
    connection = session.connection()
    if connection.dialect.name == "sqlite":
        connection.execute(insert(table), rows)
        return
    statement = f"COPY {table.name} ({', '.join(rows[0])}) FROM STDIN"
    with connection.connection.cursor().copy(statement) as copy:
        for row in rows:
            copy.write_row(
                [json.dumps(v) if isinstance(v, dict | list) else v for v in row.values()]
            )


def fill(database: Database) -> None:
    """Each stored result is a lighter copy of result 1, which must exist."""
    with database.read() as session:
        archive = _Archive(session)
    while archive.last[tables.Job] < PREDICTIONS:
        end = min(archive.last[tables.Job] + BATCH, PREDICTIONS)
        while archive.last[tables.Job] < end:
            archive.add_study()
        with database.write() as session:
            for table in TABLES:
                if rows := archive.rows.pop(table, None):
                    _insert(session, table.__table__, rows)
            head = update(tables.ChainHead).values(length=archive.last[tables.Event], hash="0" * 64)
            session.execute(head)
    with database.write() as session:
        session.execute(text("ANALYZE"))
