"""A thread that repeats one step, and outlives the step's failures."""

import logging
import threading
from collections.abc import Callable
from types import TracebackType
from typing import Self

log = logging.getLogger(__name__)

AFTER_FAILURE_SECONDS = 2.0
STOP_SECONDS = 5.0


class Ticker:
    """A step that returns true has more to do, and runs again at once."""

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
                pause = 0 if self._step() is True else self._seconds
            except Exception:
                log.exception("%s failed, and will try again", self._thread.name)
                pause = AFTER_FAILURE_SECONDS
