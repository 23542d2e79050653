"""`cinebeat work`: a Celery worker with one child, which serves one device.

CUDA fails in a forked child if the parent has touched it, so only the child imports torch.
"""

import logging
import os
import signal
import sys
from functools import cache
from typing import TYPE_CHECKING, Any

from celery import signals
from celery.platforms import set_pdeathsig

from db.queue.vitals import BEAT
from pipeline.networks.model_folder import ModelError, ModelFolder
from worker.logs import start_logging
from worker.service.broker import TASK, make_app
from worker.service.dispatcher import heartbeat
from worker.settings import Settings
from worker.site import open_site
from worker.ticker import Ticker

if TYPE_CHECKING:
    from worker.jobs.runner import Runner

log = logging.getLogger(__name__)


def check_device(name: str) -> None:
    """Asks a throwaway child, and only if the answer could be no."""
    if not name.startswith("cuda"):
        return
    reader, writer = os.pipe()
    if child := os.fork():
        os.close(writer)
        with os.fdopen(reader) as pipe:
            problem = pipe.read()
        os.waitpid(child, 0)
        if problem:
            raise ModelError(problem)
        return
    try:
        from pipeline.networks.models import choose_device

        choose_device(name)
    except ModelError as error:
        os.write(writer, str(error).encode())
    finally:
        os._exit(0)


def work(settings: Settings, *, supervised: bool) -> None:
    """A supervised worker does not outlive the process that started it."""
    start_logging()
    if supervised:
        set_pdeathsig(signal.SIGKILL)
    ModelFolder(settings.model_dir).verify()
    check_device(settings.worker.device)
    open_site(settings).database.engine.dispose()
    app = make_app(settings)

    @cache
    def runner() -> Runner:
        from worker.jobs.express import express_lane
        from worker.jobs.runner import Runner

        made = Runner(open_site(settings))
        Ticker("heartbeat", BEAT.total_seconds(), lambda: heartbeat(made.site, "worker")).start()
        express_lane(made).start()
        log.info("ready on %s", made.models.provenance["device"])
        return made

    def run_job(job_id: int) -> None:
        runner().run(job_id)

    def load_models(**_: Any) -> None:
        runner()

    def keep_our_logging(**_: Any) -> None:
        start_logging()

    app.task(name=TASK)(run_job)
    signals.worker_process_init.connect(load_models, weak=False)
    signals.setup_logging.connect(keep_our_logging, weak=False)
    worker = app.Worker(
        pool="prefork",
        concurrency=1,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    sys.exit(worker.exitcode)
