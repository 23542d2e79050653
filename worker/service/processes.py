"""Starts the long-running parts, alone or together, and stops them cleanly on a signal."""

import logging
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from db.queue.pulls import Origin
from db.queue.vitals import BEAT
from dicom_io.network.receive import Acceptor, Listener
from dicom_io.network.sockets import server_context
from worker.ingest.intake import Intake
from worker.service import delivery, dispatcher, polling
from worker.settings import ConfigError
from worker.site import Site
from worker.ticker import Ticker

log = logging.getLogger(__name__)

FINISH_JOB_SECONDS = 25


def cinebeat_command(*arguments: str) -> list[str]:
    """`-P` keeps a `worker` or `db` in the current folder from passing for ours."""
    return [sys.executable, "-P", "-m", "worker", *arguments]


@contextmanager
def listening(site: Site) -> Iterator[None]:
    config = site.settings.listener
    acceptor = Acceptor(
        host=config.host,
        port=config.port,
        ae_title=config.ae_title,
        callers=[(caller.ae_title, caller.address) for caller in config.allowed_callers],
        max_associations=config.max_associations,
        max_object_bytes=int(config.max_object_mb * 1e6),
        tls=server_context(**config.tls.model_dump()) if config.tls else None,
    )
    take = Intake(site).take
    try:
        listener = Listener(acceptor, take, partial(take, origin=Origin.MOVED))
    except OSError as error:
        raise ConfigError(f"listener: cannot use {config.host}:{config.port} ({error})") from error
    log.info("listening as %s on %s:%d", config.ae_title, config.host, config.port)
    try:
        yield
    finally:
        listener.stop()


@contextmanager
def dispatching(site: Site) -> Iterator[None]:
    """The dispatcher, a sender for each destination, and what fetches from each source."""
    made = dispatcher.Dispatcher(site)
    tickers = [
        Ticker("dispatch", dispatcher.TICK_SECONDS, made.dispatch),
        Ticker("patrol", dispatcher.PATROL_SECONDS, made.patrol),
        Ticker("housekeeping", dispatcher.HOUSEKEEPING_SECONDS, made.keep_house),
        Ticker("heartbeat", BEAT.total_seconds(), lambda: dispatcher.heartbeat(site, "dispatcher")),
    ]
    for destination in site.settings.destinations:
        sender = delivery.Sender(site, destination)
        tickers.append(Ticker("delivery", delivery.TICK_SECONDS, sender.deliver_one_study))
    for source in site.settings.sources:
        tickers += polling.tickers(site, source)
    with ExitStack() as stack:
        for ticker in tickers:
            stack.enter_context(ticker)
        yield


class Child:
    """A `cinebeat` process in a session of its own, so that Ctrl-C reaches only its parent."""

    def __init__(self, *arguments: str, log_file: Path | None = None) -> None:
        self._command, self._log_file = cinebeat_command(*arguments), log_file
        self.process = self._start()

    def _start(self) -> subprocess.Popen[bytes]:
        with ExitStack() as stack:
            output = stack.enter_context(self._log_file.open("ab")) if self._log_file else None
            return subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def keep_alive(self) -> None:
        if self.process.poll() is not None:
            log.error(
                "the worker ended, and is started again", extra={"status": self.process.returncode}
            )
            self.process = self._start()

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(FINISH_JOB_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def stop_signal() -> threading.Event:
    """Set by Ctrl-C, by SIGTERM, and by a closed terminal."""
    stopped = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: stopped.set())
    return stopped
