"""Loads the models for one process, with a thread count that fits its share of the host."""

import ctypes
import gc
import sys

import torch

from pipeline.networks.model_folder import ModelFolder
from pipeline.networks.models import Models
from worker.settings import Settings
from worker.threads import thread_count

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """By default glibc unmaps each activation as it is freed, and faults it in again."""
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, 256 << 20)


def prepare_process(settings: Settings, processes: int = 1) -> None:
    """`processes` share the part of the host that one worker has."""
    torch.set_num_threads(thread_count(settings.worker.per_host * processes))
    keep_freed_memory()


def load_models(
    settings: Settings, folder: ModelFolder | None = None, *, processes: int = 1
) -> Models:
    prepare_process(settings, processes)
    models = Models(
        folder or ModelFolder(settings.model_dir),
        device=settings.worker.device,
        float32=settings.worker.float32,
    )
    # Otherwise each full collection walks torch's hundreds of thousands of long-lived objects.
    gc.freeze()
    return models
