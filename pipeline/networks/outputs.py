"""What the segmenter's channels mean. Training and inference both read them through here."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pipeline.types import MYOCARDIUM, RV

CHANNELS = 9
DEPTH_UNIT_MM = 20.0
POOLING_FLOOR = 0.02
"""The weight of a pixel outside a chamber, which decides only where no chamber is outlined."""


@dataclass(frozen=True)
class SegmenterOutput:
    """Of a batch of images. Each map is `[image, channel, row, column]`."""

    maps: Tensor

    @property
    def probabilities(self) -> Tensor:
        """Of the four labels, were the slice below the valves: an atrium may be outlined too."""
        return self.maps[:, :4].softmax(1)

    @property
    def level_and_side(self) -> Tensor:
        """Place along the LV from 0 to 1, and log-odds that anterior is clockwise from the RV."""
        return self.maps[:, 4:6]

    @property
    def reads_valves(self) -> bool:
        return self.maps.shape[1] == CHANNELS

    @property
    def below_valve(self) -> Tensor:
        """For the RV and the LV, log-odds that an expert would count the slice."""
        return self.maps[:, 6:8]

    def mirrored(self) -> SegmenterOutput:
        """Top to bottom, which also swaps the sides."""
        maps = self.maps.flip(2)
        maps[:, 5] *= -1
        return SegmenterOutput(maps)

    def depth_mm(self, weights: Tensor) -> Tensor:
        """Of each image, below the top of the LV."""
        return DEPTH_UNIT_MM * (self.maps[:, 8] * weights[:, 1]).sum((1, 2))


def chamber_weights(probabilities: Tensor) -> Tensor:
    """For the RV and the LV, weights that average a map over that chamber."""
    chambers = torch.stack([probabilities[:, RV], probabilities[:, MYOCARDIUM:].sum(1)], dim=1)
    weights = chambers.detach() + POOLING_FLOOR
    return weights / weights.sum((2, 3), keepdim=True)
