"""Seconds that each peer needs to segment one frame. Both take frames of one fixed size."""

from importlib.metadata import distribution
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.timing import seconds

WIDTHS = (32, 64, 128, 256, 512, 512)


def _stage(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width, step in ((inputs, stride), (outputs, 1)):
        layers += [
            nn.Conv2d(width, outputs, 3, step, 1),
            nn.InstanceNorm2d(outputs, affine=True),
            nn.LeakyReLU(inplace=True),
        ]
    return nn.Sequential(*layers)


class LargeUNet(nn.Module):
    """The size of nnU-Net's 2D network for ACDC. Its weights are random: only its time is used."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [_stage(1, WIDTHS[0], 1), *(_stage(a, b, 2) for a, b in pairwise(WIDTHS))]
        )
        self.widen = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairwise(WIDTHS))
        self.up = nn.ModuleList(_stage(2 * width, width, 1) for width in WIDTHS[:-1])
        self.head = nn.Conv2d(WIDTHS[0], 4, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [x := stage(x) for stage in self.down]
        for level in reversed(range(len(self.up))):
            x = self.up[level](torch.cat([self.widen[level](x), skips[level]], dim=1))
        logits: Tensor = self.head(x)
        return logits


@torch.inference_mode()
def unet_seconds(device: torch.device, frames: int = 60) -> float:
    """In float32, with whichever memory layout and batch size is faster."""
    times = []
    for layout, batch in (
        (torch.contiguous_format, 1),
        (torch.channels_last, 1),
        (torch.channels_last, 10),
    ):
        network = LargeUNet().eval().to(device, memory_format=layout)
        images = torch.randn(batch, 1, 256, 224, device=device).contiguous(memory_format=layout)

        def segment(network: nn.Module = network, images: Tensor = images) -> None:
            network(images)[0, 0, 0, 0].item()

        segment()
        times.append(seconds(segment, frames // 3 // batch) / batch)
    return min(times)


def myopari_seconds(frames: int = 15) -> float:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    path = distribution("myopari").locate_file("myopari/Resources/tiramisu_acdc_fp32.onnx")
    session = onnxruntime.InferenceSession(str(path), options)
    inputs = {"input": np.random.default_rng(0).random((1, 1, 256, 256), np.float32)}
    return seconds(lambda: session.run(None, inputs), frames)
