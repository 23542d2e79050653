"""`cinebeat serve`: latency, a backlog, memory, idle load, and the quick commands."""

import json
import os
import time
from pathlib import Path
from statistics import mean

from benchmarks.timing import USUAL_STUDY, Options, say, seconds
from tests.support.installation import Installation, cinebeat
from tests.support.pacs import Pacs
from tests.support.servers import storescu, wait_until
from tests.support.studies import SUBJECT, Scan
from worker.ingest.intake import Intake

QUIET_SECONDS = 2


def family(pid: int) -> list[int]:
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [
        pid,
        *(n for task in tasks for child in task.read_text().split() for n in family(int(child))),
    ]


def memory_mb(pid: int, field: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(field)) / 1000


def _cpu_seconds(pids: list[int]) -> float:
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(f[11]) + int(f[12]) for f in fields) / os.sysconf("SC_CLK_TCK")


def _job_seconds(site: Installation) -> list[float]:
    entries = [
        json.loads(line) for line in site.log.read_text().splitlines() if '"finished"' in line
    ]
    return [entry["seconds"] for entry in entries]


def run(options: Options) -> None:
    scan, count = Scan.of_exam(USUAL_STUDY.exam(SUBJECT)), options.studies or 50
    with (
        Pacs() as pacs,
        Installation(
            options.folder,
            destinations=[pacs.destination],
            listener={"quiet_seconds": QUIET_SECONDS},
            worker={"lease_seconds": 30},
        ) as site,
    ):
        service = site.start("serve")
        site.wait(lambda: site.vitals().workers)
        extra = []
        for number in range(1, 5):
            storescu(site.port, scan.as_study().write(options.folder / "study")).check_returncode()
            waited = seconds(lambda n=number: wait_until(lambda: len(pacs.reports) == n))
            result = json.loads(site.run("audit", "show", number, "--json").stdout)["predictions"][
                0
            ]["result"]
            extra.append((waited - QUIET_SECONDS, result["timings_s"]["total"]))
        waited, job = sorted(extra[1:])[1]
        say(f"from quiet to the last result at the PACS: {waited:.2f} s; the job {job:.2f} s")

        pids = family(service.pid)
        before = _cpu_seconds(pids)
        time.sleep(10)
        say(f"idle: {(_cpu_seconds(pids) - before) / 10:.1%} of a core")
        say(f"--help: {seconds(lambda: cinebeat('--help'), 3):.2f} s")
        say(f"audit list: {seconds(lambda: site.run('audit', 'list'), 3):.2f} s")

        single = sorted(_job_seconds(site)[1:])[1]
        site.kill(service)
        for _ in range(count):
            for file in scan.as_study().files():
                Intake(site.site).take(file, "BENCHMARK")
        service = site.start("serve")
        site.wait(lambda: len(pacs.reports) == 5)
        pacs.raw.clear()
        each = seconds(lambda: site.wait(lambda: len(pacs.reports) == 4 + count, 3600)) / (
            count - 1
        )
        say(
            f"a backlog of {count}: {each:.2f} s each, {single / each:.0%} of the single-study rate"
        )
        say(f"  jobs took {single:.2f} s alone, and {mean(_job_seconds(site)[5:]):.2f} s in it")
        say(
            f"the worker's peak memory: "
            f"{max(memory_mb(pid, 'VmHWM') for pid in family(service.pid)):.0f} MB"
        )
