"""Liveness, readiness and Prometheus metrics. They need no login, and hold no patient data."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import mean

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy.exc import SQLAlchemyError

from db.queue import undelivered, vitals
from worker.site import Site
from worker.web.access import CurrentSite

router = APIRouter(include_in_schema=False)


@router.get("/healthz")
def alive() -> dict[str, str]:
    return {"status": "alive"}


def problems(site: Site) -> list[str]:
    try:
        with site.database.read() as session:
            now = vitals.vitals(session)
            stranded = undelivered.problems(session, site.settings.routes, only_urgent=True)
    except SQLAlchemyError:
        return ["the database cannot be reached"]
    checks = {
        "no worker has been heard from": now.workers == 0,
        "no dispatcher has been heard from": now.dispatchers == 0,
        "jobs are waiting and none has finished": now.stalled_s
        > site.settings.worker.stalled_seconds,
        "the disk is nearly full": site.store.free_bytes()
        < site.settings.listener.min_free_mb * 1e6,
    }
    return [problem for problem, holds in checks.items() if holds] + stranded


@router.get("/readyz")
def ready(site: CurrentSite) -> Response:
    found = problems(site)
    return JSONResponse({"ready": not found, "problems": found}, 503 if found else 200)


def _gauge(name: str, text: str, label: str, values: Mapping[str, float]) -> Metric:
    metric = GaugeMetricFamily(f"cinebeat_{name}", text, labels=[label])
    for key, value in values.items():
        metric.add_metric([key], value)
    return metric


class _FromDatabase(Collector):
    """Any web process gives the figures of the whole installation."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def collect(self) -> Iterator[Metric]:
        with self._site.database.read() as session:
            now, refusals = vitals.vitals(session), vitals.refusal_counts(session)
            timings = vitals.recent_timings(session)
        stages = defaultdict(list)
        for stage, seconds in (pair for job in timings for pair in job.items()):
            stages[stage].append(seconds)
        none = dict.fromkeys(self._site.settings.routes, 0)
        waiting, given_up = none | now.undelivered, none | now.refused
        processes = {"worker": now.workers, "dispatcher": now.dispatchers}
        yield _gauge("jobs", "Jobs that are queued, running or failed.", "status", now.jobs)
        yield _gauge("processes", "Processes with a recent heartbeat.", "role", processes)
        yield _gauge("undelivered_objects", "Objects in the outbox.", "destination", waiting)
        yield _gauge("refused_objects", "Objects that were not taken.", "destination", given_up)
        means = {stage: mean(seconds) for stage, seconds in stages.items()}
        yield _gauge("stage_seconds", "Mean over the latest analyses.", "stage", means)
        for name, text, value in (
            ("arriving_studies", "Studies that are not quiet yet.", now.arriving),
            ("oldest_job_seconds", "Age of the oldest unfinished job.", now.oldest_job_s),
            (
                "oldest_undelivered_seconds",
                "Age of the oldest unsent object.",
                now.oldest_undelivered_s,
            ),
            ("disk_free_bytes", "Free space in data_dir.", self._site.store.free_bytes()),
        ):
            yield GaugeMetricFamily(f"cinebeat_{name}", text, value)
        refused = CounterMetricFamily("cinebeat_refusals", "Refusals, by code.", labels=["code"])
        for code, count in refusals.items():
            refused.add_metric([code], count)
        yield refused


@router.get("/metrics")
def metrics(site: CurrentSite) -> Response:
    return Response(generate_latest(_FromDatabase(site)), media_type=CONTENT_TYPE_LATEST)
