"""Loads the models for one process, with a thread count that fits its share of the host."""

import ctypes
import gc
import math
import os
import sys
from pathlib import Path

import torch

from pipeline.networks.model_folder import ModelFolder
from pipeline.networks.models import Models
from worker.settings import Settings

CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
MAX_THREADS = 8
"""The networks are too small to keep more busy."""
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def usable_processors() -> int:
    """torch counts the host's processors, even inside a container that may use two."""
    count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if CPU_QUOTA.exists():
        quota, period = CPU_QUOTA.read_text().split()
        if quota != "max":
            count = min(count, math.ceil(int(quota) / int(period)))
    return count


def keep_freed_memory() -> None:
    """By default glibc unmaps each activation as it is freed, and faults it in again."""
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, 256 << 20)


def prepare_process(settings: Settings) -> None:
    share = usable_processors() // settings.worker.per_host
    torch.set_num_threads(max(1, min(share, MAX_THREADS)))
    keep_freed_memory()


def load_models(settings: Settings, folder: ModelFolder | None = None) -> Models:
    prepare_process(settings)
    models = Models(
        folder or ModelFolder(settings.model_dir),
        device=settings.worker.device,
        float32=settings.worker.float32,
    )
    # Otherwise each full collection walks torch's hundreds of thousands of long-lived objects.
    gc.freeze()
    return models
