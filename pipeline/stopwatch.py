"""Seconds spent in each stage."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.right_of_way import give_way


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._started = time.perf_counter()

    @property
    def total_s(self) -> float:
        return time.perf_counter() - self._started

    @property
    def stages_s(self) -> dict[str, float]:
        """With whatever lay between the stages as `other`, so that they add up to the total."""
        return self.seconds | {"other": self.total_s - sum(self.seconds.values())}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        give_way()
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start
