"""What the pipeline gives: a result, and the images that it rests on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pipeline.types.result import Analysed

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

RV, MYOCARDIUM, LV = 1, 2, 3
"""Label values, as in ACDC. Papillary muscles belong to the cavities."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Analysis:
    result: Analysed
    labels: NDArray[np.uint8]
    """`[phase, slice, row, column]` on the cine's grid, including labels that failed a check."""
    wall_paths: Mapping[int, NDArray[np.float32]]
    """By slice, `[phase, point, 2]`: the pixels that the flow carries mid-wall points to."""
    saliency: NDArray[np.float32] | None
    """`[2, slice, row, column]` at ED and ES; zero outside the heart's box."""
    withheld_segments: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    """What the result does not give, for measuring its error."""
    above_valves: NDArray[np.uint8] | None = None
    """Like `labels`: the outlines that the valve planes leave out, for a reviewer to put back."""

    @property
    def ed_phase(self) -> int:
        return self.result.cine.ed_phase

    @property
    def es_phase(self) -> int:
        return self.result.cine.es_phase

    @property
    def trusted_labels(self) -> tuple[int, ...]:
        return self.result.cine.trusted_labels
