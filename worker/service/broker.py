"""The Celery application. A message holds a job id and nothing else."""

from typing import Any

from celery import Celery

from worker.settings import Settings

TASK = "cinebeat.run_job"
QUEUE = "cinebeat"
MODEL_LOADING_SECONDS = 300
REDELIVERY_MARGIN_SECONDS = 30


def _filesystem(settings: Settings) -> dict[str, Any]:
    folders = {name: settings.data_dir / "broker" / name for name in ("queue", "taken", "control")}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    return {
        "broker_url": "filesystem://",
        "broker_transport_options": {
            "data_folder_in": str(folders["queue"]),
            "data_folder_out": str(folders["queue"]),
            "processed_folder": str(folders["taken"]),
            "control_folder": str(folders["control"]),
            "polling_interval": 0.05,
        },
        # This transport never redelivers, and would hold the next job back until an ack is seen.
        "worker_prefetch_multiplier": 0,
    }


def _redis(url: str, settings: Settings) -> dict[str, Any]:
    return {
        "broker_url": url,
        "broker_transport_options": {
            "visibility_timeout": 2 * settings.worker.time_limit_seconds
            + REDELIVERY_MARGIN_SECONDS,
            "socket_timeout": 10,
            "socket_connect_timeout": 5,
            "socket_keepalive": True,
        },
        "task_acks_late": True,
        "worker_prefetch_multiplier": 1,
    }


def make_app(settings: Settings) -> Celery:
    app = Celery("cinebeat", set_as_current=False)
    url = settings.broker_url
    app.conf.update(
        _redis(url.get_secret_value(), settings) if url else _filesystem(settings),
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        task_reject_on_worker_lost=False,
        # No soft limit: it is raised within library calls, where it passes for damaged input.
        task_time_limit=settings.worker.time_limit_seconds,
        accept_content=["json"],
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_remote_control=False,
        worker_proc_alive_timeout=MODEL_LOADING_SECONDS,
        worker_redirect_stdouts=False,
    )
    return app
