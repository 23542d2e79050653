"""The pages and exports with 100,000 made-up predictions, and a real study's first image."""

import json
import random
import tracemalloc
from contextlib import ExitStack
from datetime import datetime, timedelta
from typing import Any

import httpx2
from playwright.sync_api import sync_playwright
from sqlalchemy import Table, insert, text
from sqlalchemy.orm import Session

from benchmarks.timing import Options, say, seconds
from db import tables, users
from db.audit import queries
from db.results.standing import MAIN_VALUES
from pipeline.measurements import PATTERNS
from tests.support.installation import Installation
from tests.support.servers import Postgres, program, storescu
from worker.audit import search
from worker.report.spreadsheet import csv_lines
from worker.web.passwords import hash_password

COUNT, PASSWORD = 100_000, "only for this benchmark"
QUERIES = [
    *("", "patient=P77777", "patient=name77", "patient=nobody", "accession=A77777", "label=HCM"),
    *(
        "study_from=2021-03-01&study_to=2021-03-07",
        "analysed_from=2021-03-01&analysed_to=2021-03-07",
    ),
    *(
        "status=refused",
        "status=failed",
        "review=unreviewed",
        "review=rejected",
        "undelivered=true",
    ),
    *("model=aa", "model=cc", "range=lv_ef_percent:20:40", "range=lv_ef_percent:99:"),
]


def _rows(
    number: int, result: dict[str, Any], rng: random.Random
) -> dict[Any, list[dict[str, Any]]]:
    at = datetime(2020, 1, 1) + timedelta(minutes=30 * number)
    state = "unreviewed" if number > COUNT - 500 else "rejected" if number % 90 == 0 else "accepted"
    own = {"id": number, "study_id": number, "created_at": at}
    study = dict.fromkeys(("issuer", "birth_date", "salt"), "") | {
        **{
            "id": number,
            "study_uid": f"1.{number}",
            "patient_id": f"P{number}",
            "accession": f"A{number}",
        },
        **{
            "patient_name": f"Name{number}",
            "search_name": f"name{number}",
            "study_date": f"{at:%Y%m%d}",
        },
        **{
            "generation": 1,
            "queued_generation": 1,
            "erased": False,
            "last_arrival": at,
            "request": {},
        },
    }
    job = own | {
        **{
            "generation": 1,
            "kind": "analyse",
            "request": {},
            "actor": "",
            "priority": 1,
            "not_before": at,
        },
        **{
            "status": "refused" if number % 40 == 0 else "analysed",
            "attempts_left": 0,
            "attempt": 1,
            "files": [],
        },
        "attention": rng.randrange(20, 28) if state == "unreviewed" else 0,
    }
    prediction = own | {
        **{
            "revision": 1,
            "is_current": True,
            "review_state": state,
            "label": rng.choice(list(PATTERNS)),
        },
        **{"model": "ab"[2 * number // COUNT % 2] * 64, "turnaround_s": 65},
        **dict.fromkeys(("software", "scanner", "selection"), ""),
    }
    document = {"prediction_id": number, "settings": {}, "inputs": [], "series": []}
    return {
        tables.Study: [study],
        tables.Job: [job],
        tables.Prediction: [prediction],
        tables.Document: [document | {"result": result}],
        tables.MeasuredValue: [
            {"prediction_id": number, "key": key, "value": rng.uniform(10, 80)}
            for key in MAIN_VALUES
        ],
    }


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


def _fill(site: Installation) -> None:
    rng, database = random.Random(0), site.site.database
    with database.read() as session:
        real = session.get_one(tables.Document, 1).result
    result = {key: real[key] for key in ("status", "refusal", "flags", "findings", "lv")}
    result["diagnosis"] = {"wording": real["diagnosis"]["wording"]}
    for start in range(2, COUNT + 1, 5000):
        batch = [_rows(n, result, rng) for n in range(start, min(start + 5000, COUNT + 1))]
        with database.write() as session:
            for table in batch[0]:
                _insert(session, table.__table__, [row for rows in batch for row in rows[table]])
    with database.write() as session:
        users.add_user(session, "reviewer", "reviewer", hash_password(PASSWORD), "benchmark")
        session.execute(text("ANALYZE"))


def _first_image_seconds(address: str) -> float:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        page.request.post(f"{address}/login", form={"name": "reviewer", "password": PASSWORD})

        def open_study() -> None:
            page.goto(f"{address}/results/1", wait_until="commit")
            page.wait_for_selector("canvas[data-loaded]")

        return seconds(open_study, 3)


def _export_mb(site: Installation, rows: int) -> float:
    tracemalloc.start()
    for _ in csv_lines(
        search.COLUMNS, search.exported_rows(site.site, "benchmark", queries.Filter(), rows)
    ):
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def run(options: Options) -> None:
    study = options.study()
    for name in ("SQLite", "PostgreSQL"):
        with ExitStack() as stack:
            url = stack.enter_context(Postgres()).new_database() if name == "PostgreSQL" else None
            (options.folder / name).mkdir()
            site = stack.enter_context(Installation(options.folder / name, database_url=url))
            site.start("serve")
            storescu(site.port, study).check_returncode()
            site.settle()
            _fill(site)
            address = f"http://127.0.0.1:{site.web_port}"
            client = stack.enter_context(httpx2.Client(base_url=address, trust_env=False))
            client.post("/login", data={"name": "reviewer", "password": PASSWORD})
            times = {
                path: seconds(lambda c=client, p=path: c.get(p).raise_for_status(), 3)
                for path in (f"{page}?{query}" for page in ("/", "/audit") for query in QUERIES)
            }
            slowest = sorted(times, key=times.__getitem__)[-4:]
            say(
                f"{name}: the worklist in {1000 * times['/?']:.0f} ms; "
                f"the slowest of {len(times)} searches:"
            )
            say("  " + ", ".join(f"{path} {1000 * times[path]:.0f} ms" for path in slowest))
            say(
                f"  exports of 3,000 and 30,000 rows peak at {_export_mb(site, 3000):.1f} and "
                f"{_export_mb(site, 30_000):.1f} MB"
            )
            say(f"  a study's first image after {_first_image_seconds(address):.2f} s")
