"""Maps a function over items in forked processes, so that a crash costs only the item in hand.

`ProcessPoolExecutor` would fail every item when one process is killed, and its processes outlive a
parent that is. A fork server would spend seconds importing torch again.
"""

import multiprocessing
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, cast


class Crash(Exception):
    """The process ended without an answer."""


def _serve(
    work: Callable[[Any], Any], items: Sequence[Any], pipe: Connection, parents: list[Connection]
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it for all
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for end in parents:  # or the parent's death would not close the pipe
        end.close()
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(work(items[pipe.recv()]))


def _crash(process: BaseProcess) -> Crash:
    process.join()
    if process.exitcode == -signal.SIGKILL:
        return Crash("its process was killed, perhaps for want of memory. Try fewer --jobs.")
    return Crash(f"its process ended with status {process.exitcode}.")


def in_processes[Item, Done](
    work: Callable[[Item], Done], items: Sequence[Item], count: int
) -> Iterator[tuple[int, Done | Crash]]:
    """Each item's index and outcome, as they finish. The caller must have no other threads."""
    if len(items) == 1:  # a crash could cost no other
        yield 0, work(items[0])
        return
    context, waiting = multiprocessing.get_context("fork"), iter(range(len(items)))
    processes: dict[Connection, BaseProcess] = {}
    busy: dict[Connection, int] = {}

    def hand_out(pipe: Connection | None) -> None:
        if (index := next(waiting, None)) is None:
            return
        if pipe is None:
            pipe, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(work, items, theirs, [*processes, pipe]))
            process.start()
            theirs.close()
            processes[pipe] = process
        busy[pipe] = index
        with suppress(ConnectionError):  # `recv` then tells of the crash
            pipe.send(index)

    try:
        for _ in range(count):
            hand_out(None)
        while busy:
            for pipe in cast(list[Connection], wait(list(busy))):
                index = busy.pop(pipe)
                try:
                    outcome = pipe.recv()
                except EOFError, ConnectionError:
                    outcome = _crash(processes.pop(pipe))
                    pipe.close()
                hand_out(pipe if pipe in processes else None)
                yield index, outcome
    finally:
        for pipe, each in processes.items():
            each.terminate()
            each.join()
            pipe.close()
