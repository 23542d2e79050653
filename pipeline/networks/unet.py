"""The U-Net behind all three networks, and the settings that ship with its weights."""

from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval


@dataclass(frozen=True, kw_only=True)
class Architecture:
    in_channels: int
    out_channels: int
    widths: tuple[int, ...]
    encoder_depths: tuple[int, ...]
    decoder_depths: tuple[int, ...]
    sharp_output: bool
    """Predict each output pixel (labels) instead of interpolating from half size (flow)."""

    @property
    def stride(self) -> int:
        """Image sides must be multiples of this."""
        return int(2 ** len(self.widths))


class Layer(nn.Module):
    """Convolution, batch norm and ReLU, with an identity path where the shapes allow one."""

    def __init__(self, inputs: int, outputs: int, *, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs, momentum=0.03)
        self.residual = inputs == outputs and stride == 1

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.norm(self.conv(x))
        return (y + x if self.residual else y).relu_()

    @torch.no_grad()
    def fuse(self) -> None:
        """Move the batch norm and the identity path into the kernel."""
        if isinstance(self.norm, nn.BatchNorm2d):
            self.conv = fuse_conv_bn_eval(self.conv, self.norm)
            self.norm = nn.Identity()
        if self.residual:
            middle = self.conv.kernel_size[0] // 2
            self.conv.weight[:, :, middle, middle].diagonal().add_(1)
            self.residual = False


def _head(architecture: Architecture) -> nn.Conv2d:
    outputs = architecture.out_channels * (4 if architecture.sharp_output else 1)
    head = nn.Conv2d(architecture.widths[0], outputs, 3, padding=1)
    nn.init.zeros_(head.weight)
    return head


class UNet(nn.Module):
    """Works at half size and below: full-size layers cost most of a CPU's time and add little."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        widths = architecture.widths

        def level(width: int, depth: int) -> list[Layer]:
            return [Layer(width, width) for _ in range(depth)]

        entries = [Layer(architecture.in_channels, widths[0], kernel=4, stride=2)]
        entries += [Layer(a, b, stride=2) for a, b in pairwise(widths)]
        self.encoder = nn.ModuleList(
            nn.Sequential(entry, *level(width, depth))
            for entry, width, depth in zip(
                entries, widths, architecture.encoder_depths, strict=True
            )
        )
        self.narrow = nn.ModuleList(Layer(b, a, kernel=1) for a, b in pairwise(widths))
        self.decoder = nn.ModuleList(
            nn.Sequential(*level(width, depth))
            for width, depth in zip(widths[:-1], architecture.decoder_depths, strict=True)
        )
        self.head = _head(architecture)

    def forward(self, x: Tensor) -> Tensor:
        x = x.contiguous(memory_format=torch.channels_last)
        skips = []
        for level in self.encoder:
            x = level(x)
            skips.append(x)
        for depth in reversed(range(len(self.decoder))):
            x = functional.interpolate(self.narrow[depth](x), scale_factor=2)
            x = self.decoder[depth](x + skips[depth])
        x = self.head(x).float().contiguous()
        if self.architecture.sharp_output:
            return functional.pixel_shuffle(x, 2)
        return functional.interpolate(x, scale_factor=2, mode="bilinear")

    @torch.no_grad()
    def widen(self, out_channels: int) -> None:
        """Add outputs, which start at zero."""
        old, self.architecture = self.head, replace(self.architecture, out_channels=out_channels)
        self.head = _head(self.architecture)
        for new, kept in zip(self.head.parameters(), old.parameters(), strict=True):
            new.zero_()[: len(kept)] = kept

    def fuse(self) -> None:
        """Prepare for inference only."""
        self.eval().requires_grad_(False)
        for layer in list(self.modules()):
            if isinstance(layer, Layer):
                layer.fuse()
