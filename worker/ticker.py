"""A thread that repeats one step, and outlives the step's failures."""

import logging
import threading
from collections.abc import Callable
from datetime import timedelta
from types import TracebackType
from typing import Self

log = logging.getLogger(__name__)

AFTER_FAILURE_SECONDS = 2.0
STOP_SECONDS = 5.0


class Ticker:
    """A step that returns true runs again at once; one that returns a time, no later than that."""

    def __init__(
        self, name: str, seconds: float, step: Callable[[], object], *, wait_first: bool = False
    ) -> None:
        self._seconds, self._step, self._wait_first = seconds, step, wait_first
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> Self:
        self._thread.start()
        return self

    __enter__ = start

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._stopped.set()
        self._thread.join(STOP_SECONDS)

    def _run(self) -> None:
        pause = self._seconds if self._wait_first else 0
        while not self._stopped.wait(pause):
            try:
                answer = self._step()
                pause = 0 if answer is True else self._seconds
                if isinstance(answer, timedelta):
                    pause = min(pause, answer.total_seconds())
            except Exception:
                log.exception("%s failed, and will try again", self._thread.name)
                pause = AFTER_FAILURE_SECONDS
