"""The training loop. A step's examples depend only on the seed, so resuming changes nothing."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from pipeline.networks.models import fast_precision
from pipeline.networks.unet import UNet
from pipeline.training.optimiser import Muon

BATCH = 16
CHECKPOINT_STEPS = 100

Forward = Callable[[Tensor], Tensor]


class Examples(Protocol):
    def example(self, rng: Generator) -> tuple[Tensor, ...]: ...

    def loss(self, network: Forward, batch: list[Tensor]) -> Tensor: ...


class CheckpointError(Exception):
    """The checkpoint on disk belongs to another run."""


def _rate(step: int, steps: int) -> float:
    """A short warm-up, a plateau, then a straight line down to zero."""
    return min((step + 1) / 50, 1, (steps - step) / (0.7 * steps))


def fit(
    network: UNet,
    examples: Examples,
    *,
    steps: int,
    seed: int,
    rate: float,
    run: str,
    checkpoint: Path,
    on_step: Callable[[int, float], None],
) -> None:
    """Train in place, from `checkpoint` if it exists. `run` identifies the data and settings."""
    device = next(network.parameters()).device
    network.to(memory_format=torch.channels_last).train()
    kernels = [p for p in network.parameters() if p.ndim == 4 and p is not network.head.weight]
    others = [p for p in network.parameters() if all(p is not kernel for kernel in kernels)]
    # Unlike float16, bfloat16 needs no scaling of the loss.
    halved = fast_precision(device) is torch.bfloat16
    optimisers: list[torch.optim.Optimizer] = [
        Muon(
            kernels,
            lr=0.012 * rate,
            weight_decay=0.04,
            dtype=torch.bfloat16 if halved else torch.float32,
        ),
        torch.optim.AdamW(others, lr=0.003 * rate, weight_decay=0.01),
    ]
    peaks = [optimiser.defaults["lr"] for optimiser in optimisers]
    forward = torch.autocast(device.type, torch.bfloat16, enabled=halved)(network.forward)
    first = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device, weights_only=True)
        if saved["run"] != run:
            raise CheckpointError(
                f"{checkpoint} was made with other data or settings. Delete it to start afresh."
            )
        network.load_state_dict(saved["network"])
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
        first = saved["step"]
    for step in range(first, steps):
        rng = np.random.default_rng([seed, step])
        drawn = [examples.example(rng) for _ in range(BATCH)]
        batch = [torch.stack(parts).to(device) for parts in zip(*drawn, strict=True)]
        loss = examples.loss(forward, batch)
        network.zero_grad()
        loss.backward()
        for optimiser, peak in zip(optimisers, peaks, strict=True):
            optimiser.param_groups[0]["lr"] = peak * _rate(step, steps)
            optimiser.step()
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == steps:
            state = {
                "run": run,
                "step": step + 1,
                "network": network.state_dict(),
                "optimisers": [optimiser.state_dict() for optimiser in optimisers],
            }
            partial = checkpoint.with_suffix(".partial")
            torch.save(state, partial)
            partial.replace(checkpoint)
        on_step(step + 1, loss.item())
