"""Loads each model once, and leaves the caller's process as it was."""

import threading
from pathlib import Path

import torch

from pipeline.networks.model_folder import ModelFolder
from pipeline.networks.models import Models

_loaded: dict[tuple[str, str, bool], Models] = {}
_loading = threading.Lock()


def models_for(model_dir: Path | None, *, device: str, float32: bool) -> Models:
    """Kept by content, so that a folder that was trained again is loaded again."""
    folder = ModelFolder(model_dir)
    key = folder.id, device, float32
    with _loading:
        if key not in _loaded:
            # A new network draws random weights before it is given the trained ones.
            with torch.random.fork_rng(devices=[]):
                _loaded[key] = Models(folder, device=device, float32=float32)
        return _loaded[key]
