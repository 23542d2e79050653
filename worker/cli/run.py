"""The long-running commands."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from worker.cli.common import Config, settings_from, site_from

app = typer.Typer()


def _run(config: Path | None, *parts: str) -> None:
    from worker.logs import start_logging
    from worker.service import processes

    stopped = processes.stop_signal()
    start_logging()
    site = site_from(config)
    with ExitStack() as stack:
        child = None
        if "work" in parts:
            from pipeline.networks.model_folder import ModelFolder
            from worker.service.celery_worker import check_device

            ModelFolder(site.settings.model_dir).verify()
            check_device(site.settings.worker.device)
            child = processes.Child(
                "work", "--supervised", *(["--config", str(config)] if config else [])
            )
            stack.callback(child.stop)
        if "web" in parts:
            from worker.web.server import serving

            stack.enter_context(serving(site))
        if "dispatch" in parts:
            stack.enter_context(processes.dispatching(site))
        if "listen" in parts:
            stack.enter_context(processes.listening(site))
        while not stopped.wait(1):
            if child:
                child.keep_alive()


@app.command()
def serve(config: Config = None) -> None:
    """Run everything: the listener, the dispatcher, one worker and the worklist."""
    _run(config, "listen", "dispatch", "work", "web")


@app.command()
def listen(config: Config = None) -> None:
    """Run the DICOM listener, with a dispatcher and delivery."""
    _run(config, "listen", "dispatch")


@app.command()
def dispatch(config: Config = None) -> None:
    """Run a spare dispatcher and delivery, with no listener."""
    _run(config, "dispatch")


@app.command()
def work(
    config: Config = None, supervised: Annotated[bool, typer.Option(hidden=True)] = False
) -> None:
    """Run one Celery worker, for one GPU or for the CPU."""
    from worker.service.celery_worker import work as run_worker

    run_worker(settings_from(config), supervised=supervised)


@app.command()
def web(config: Config = None) -> None:
    """Run the worklist, the API, and the health and metrics endpoints."""
    _run(config, "web")
