"""Muon for convolution kernels: momentum whose update is made orthogonal before it is applied.

torch's own version takes only matrices and always iterates in bfloat16, which most CPUs emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.92


def _orthogonalised(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """Drive the singular values toward 1 with a quintic Newton-Schulz iteration."""
    x: Tensor = (matrix / (matrix.norm() + 1e-7)).to(dtype)
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.float()


class Muon(torch.optim.Optimizer):
    def __init__(
        self, kernels: Iterable[nn.Parameter], *, lr: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                gradient = kernel.grad.reshape(len(kernel), -1)
                velocity = self.state[kernel].setdefault("velocity", torch.zeros_like(gradient))
                velocity.lerp_(gradient, 1 - MOMENTUM)
                update = _orthogonalised(gradient.lerp(velocity, MOMENTUM), self.dtype)
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(update.view(kernel.shape), alpha=group["lr"])
