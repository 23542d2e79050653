"""How much of the host a process may use. Free of torch, which reads some of this as it loads."""

import math
import os
import sys
from pathlib import Path

CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
MEMORY_QUOTA = Path("/sys/fs/cgroup/memory.max")
MAX_THREADS = 8
"""The networks are too small to keep more busy."""


def usable_processors() -> int:
    """torch counts the host's processors, even inside a container that may use two."""
    count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if CPU_QUOTA.exists():
        quota, period = CPU_QUOTA.read_text().split()
        if quota != "max":
            count = min(count, math.ceil(int(quota) / int(period)))
    return count


def usable_bytes() -> int:
    size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    quota = MEMORY_QUOTA.read_text().strip() if MEMORY_QUOTA.exists() else "max"
    return size if quota == "max" else min(size, int(quota))


def asked_threads() -> int | None:
    """`OMP_NUM_THREADS`, which may list a count for each level of nesting."""
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (int(first) or None) if first.isdecimal() else None


def thread_count(processes: int) -> int:
    """For each of this many processes that share the host."""
    return asked_threads() or max(1, min(usable_processors() // processes, MAX_THREADS))


def wait_without_spinning() -> None:
    """Call it before numpy and torch are imported. What the environment sets already stays.

    An idle OpenMP thread spins for milliseconds, and on a busy host so takes the processor from
    the very thread that it waits for. OpenBLAS's do the same, for matrices too small to share.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
