"""The palette of the charts and the summary."""

import numpy as np
from numpy.typing import NDArray

Colour = tuple[int, int, int]

BACKGROUND, PANEL, RULE = (14, 17, 22), (26, 31, 39), (66, 75, 88)
TEXT, MUTED, AMBER, RED = (232, 236, 241), (160, 170, 184), (255, 196, 80), (255, 110, 100)
BLUE, GREEN, CYAN, VIOLET = (110, 170, 255), (120, 220, 120), (80, 220, 220), (225, 130, 240)
HEAT = np.array([(30, 20, 80), (120, 30, 120), (205, 65, 85), (250, 150, 30), (250, 250, 160)])
ON_PAPER = {PANEL: (246, 247, 249), RULE: (201, 206, 214), MUTED: (85, 92, 102)}
"""What a chart's dark colours become in print."""
BRIGHT_SHARE = 0.62
"""Further up the heat scale, dark text reads better than light."""


def heat(share: NDArray[np.float64] | float) -> NDArray[np.uint8]:
    stops = np.linspace(0, 1, len(HEAT))
    return np.stack([np.interp(share, stops, channel) for channel in HEAT.T], -1).astype(np.uint8)
