"""What a reviewer waits for: a correction, alone and behind a backlog, and a signature."""

from collections.abc import Iterator
from itertools import count
from statistics import median
from typing import Any

import httpx2

from benchmarks.timing import USUAL_STUDY, Options, say, seconds
from tests.support.installation import Installation
from tests.support.pacs import Pacs
from tests.support.servers import LOOPBACK, is_listening, wait_until
from tests.support.studies import SUBJECT, Scan
from worker.ingest.intake import Intake

BACKLOG = 12
REPEATS = 3


class Reviewer:
    def __init__(self, site: Installation) -> None:
        account = "reviewer", "--role", "reviewer", "--password-stdin"
        site.run("users", "add", *account, input="a password for the benchmark").check_returncode()
        token = site.run("users", "token", "reviewer").stdout.split()[-1]
        self.client = httpx2.Client(
            base_url=f"http://{LOOPBACK}:{site.web_port}",
            headers={"Authorization": f"Bearer {token}"},
        )
        self.revision = 1

    def post(self, action: str, body: dict[str, Any]) -> None:
        answer = self.client.post(f"/api/predictions/{self.revision}/{action}", json=body)
        self.revision = answer.raise_for_status().json()["id"]

    def correct(self, changes: dict[str, Any]) -> None:
        """Until the new revision's page and images are here."""
        self.post("corrections", changes)
        page = f"/results/{self.revision}"
        wait_until(lambda: self.client.get(f"{page}/state").json()["status"] == "analysed")
        for path in (page, f"{page}/images"):
            self.client.get(path).raise_for_status()


def _corrections(reviewer: Reviewer, turns: Iterator[int]) -> str:
    def plane(moment: str) -> dict[str, Any]:
        above = 1 + next(turns) % 2
        return {"planes": [{"side": "lv", "moment": moment, "slices_above": above}]}

    kinds = {
        "the plane at ES": lambda: plane("es"),
        "the plane at ED": lambda: plane("ed"),
        "another ES": lambda: {"es_phase": USUAL_STUDY.es_phase + 1 + next(turns) % 2},
    }
    times = {
        name: median(seconds(lambda c=change: reviewer.correct(c())) for _ in range(REPEATS))
        for name, change in kinds.items()
    }
    return ", ".join(f"{name} {each:.2f} s" for name, each in times.items())


def run(options: Options) -> None:
    scan, turns = Scan.of_exam(USUAL_STUDY.exam(SUBJECT)), count()
    with Pacs() as pacs, Installation(options.folder, destinations=[pacs.destination]) as site:

        def receive(studies: int) -> None:
            for _ in range(studies):
                for file in scan.as_study().files():
                    Intake(site.site).take(file, "BENCHMARK")

        def serve() -> Any:
            service = site.start("serve")
            site.wait(lambda: is_listening(site.web_port))
            return service

        reviewer = Reviewer(site)
        receive(1)
        service = serve()
        site.settle()
        say(f"a correction alone: {_corrections(reviewer, turns)}")
        site.kill(service)
        receive(BACKLOG)
        serve()
        site.wait(lambda: len(pacs.reports) > 1)
        say(f"behind a backlog: {_corrections(reviewer, turns)}")
        say(f"  {site.vitals().jobs['queued']} of {BACKLOG} studies were still waiting")
        site.settle()
        sent = len(pacs.reports)
        signed = seconds(lambda: reviewer.post("decision", {"accepted": True}))
        delivered = seconds(lambda: wait_until(lambda: len(pacs.reports) > sent))
        say(f"a signature takes {signed:.2f} s, and is at the PACS {delivered:.2f} s later")
