"""The pages and exports with 100,000 made-up predictions, and a real study's first image."""

import tracemalloc
from contextlib import ExitStack

import httpx2
from playwright.sync_api import sync_playwright

from benchmarks import archive
from benchmarks.timing import Options, say, seconds
from db import users
from db.audit import queries
from db.audit.statistics import Ledger
from tests.support.installation import Installation
from tests.support.servers import Postgres, program, storescu
from worker.audit import search
from worker.report.spreadsheet import csv_lines
from worker.web.passwords import hash_password

PASSWORD = "only for this benchmark"
SEARCHES = """
    page=1 patient=P77777 patient=name77 patient=nobody accession=A77777 label=HCM
    study_from=2021-03-01&study_to=2021-03-07 analysed_from=2021-03-01&analysed_to=2021-03-07
    received_from=2021-03-01&received_to=2021-03-07 received_from=2030-01-01 received_to=2019-01-01
    received_from=2019-01-01&received_to=2030-01-01 received_to=2024-01-01
    received_from=2021-01-01&received_to=2021-12-31
    status=refused status=failed review=unreviewed review=rejected undelivered=true
    model=aa model=cc range=lv_ef_percent:20:40 range=lv_ef_percent:99:
    measurement=rv_esv_ml&low=30&high=31 measurement=lv_mass_g&low=0
"""
LOG_SEARCHES = """
    topic= topic=logins topic=accounts topic=exports topic=views topic=decisions topic=erasures
    person=reader1 person=nobody person=reader1&topic=exports study=50000 before=100000
    since=2021-03-01&until=2021-03-07 since=2021-03-01&until=2021-03-07&topic=logins
    until=2019-01-01 since=2030-01-01
"""
STATISTICS = """
    by=month by=scanner by=model since=2021-01&until=2021-12 scanner=Scanner+1 model=aa
    measurement=rv_edv_ml
"""
PAGES = {
    "the worklist": [f"/?{query}" for query in SEARCHES.split()],
    "the audit list": [f"/audit?{query}" for query in SEARCHES.split()],
    "the log": [f"/audit/events?{query}" for query in LOG_SEARCHES.split()],
    "statistics": [f"/stats?{query}" for query in STATISTICS.split()],
    "a study": ["/results/1", "/results/50000/compare"],
}


def _first_image_seconds(address: str) -> float:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        page.request.post(f"{address}/login", form={"name": "auditor", "password": PASSWORD})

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
            archive.fill(site.site.database)
            with site.site.database.write() as session:
                users.add_user(session, "auditor", "auditor", hash_password(PASSWORD), "benchmark")
            address = f"http://127.0.0.1:{site.web_port}"
            client = stack.enter_context(httpx2.Client(base_url=address, trust_env=False))
            client.post("/login", data={"name": "auditor", "password": PASSWORD})
            say(f"{name}:")
            for page, paths in PAGES.items():
                times = {
                    path: 1000 * seconds(lambda c=client, p=path: c.get(p).raise_for_status(), 3)
                    for path in paths
                }
                slowest = max(times, key=times.__getitem__)
                say(
                    f"  {page} in {times[paths[0]]:.0f} ms; the slowest of {len(paths)}, "
                    f"{slowest}, in {times[slowest]:.0f} ms"
                )
            counted = seconds(Ledger(site.site.database).read)
            say(f"  counting every study, as a server does when it starts, takes {counted:.1f} s")
            say(
                f"  exports of 3,000 and 10,000 rows peak at {_export_mb(site, 3000):.1f} and "
                f"{_export_mb(site, 10_000):.1f} MB"
            )
            say(f"  a study's first image after {_first_image_seconds(address):.2f} s")
