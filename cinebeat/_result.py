"""What `analyze` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pipeline.types import Analysis, Cine, Diagnosis, Finding, Flag, Result
from worker.report.spreadsheet import row
from worker.report.wording import gist


@dataclass(frozen=True, eq=False, repr=False)
class CineResult:
    """A study's numbers, and the arrays that they rest on.

    After a refusal every value is `None`, and asking for an array or a phase is a `ValueError`.
    """

    document: Result
    """The content of `result.json`, typed."""
    _images: tuple[Cine, Analysis] | None
    _study: Mapping[str, str | None]

    def to_dict(self) -> dict[str, Any]:
        """The content of `result.json`."""
        from worker.report.result import to_json

        return to_json(self.document)

    def to_row(self) -> dict[str, Any]:
        """Its row of `results.csv`, with `None` for an empty cell."""
        return row(self.document, **self._study)

    @property
    def status(self) -> Literal["analysed", "refused"]:
        return self.document.status

    @property
    def refusal(self) -> Flag | None:
        return self.document.refusal

    @property
    def flags(self) -> tuple[Flag, ...]:
        return self.document.flags

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.document.findings

    @property
    def diagnosis(self) -> Diagnosis:
        return self.document.diagnosis

    @property
    def values(self) -> dict[str, float | None]:
        """By name, such as `lv_ef_percent`. One that cannot be trusted is `None`."""
        return dict(self.document.values)

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """By name: the 90% interval of each volume, EF and mass, against the model's readers."""
        return dict(self.document.intervals)

    @property
    def curves(self) -> dict[str, NDArray[np.float64]]:
        """By name, such as `lv_volume_ml`. The last axis is the phase."""
        return _arrays(self.document.curves)

    @property
    def segments(self) -> dict[str, NDArray[np.float64]]:
        """By name, such as `thickness_mm`: the 16 AHA segments, with NaN for one not measured."""
        return _arrays(self.document.segments)

    @property
    def pixels(self) -> NDArray[np.float32]:
        """`[phase, slice, row, column]`: the images that were measured."""
        return self._measured[0].pixels

    @property
    def spacing_mm(self) -> tuple[float, float, float]:
        """Between slices (the median), rows and columns."""
        cine = self._measured[0]
        return cine.slice_spacing_mm, *cine.spacing_mm

    @property
    def labels(self) -> NDArray[np.uint8]:
        """Shaped like `pixels`: 1 RV, 2 myocardium, 3 LV. See `trusted_labels`."""
        return self._measured[1].labels

    @property
    def trusted_labels(self) -> tuple[int, ...]:
        """Those of `labels` whose contours passed the quality checks."""
        return self._measured[1].trusted_labels

    @property
    def saliency(self) -> NDArray[np.float32] | None:
        """`[2, slice, row, column]`, at ED and ES; `None` if no contour is trusted."""
        return self._measured[1].saliency

    @property
    def ed_phase(self) -> int:
        return self._measured[1].ed_phase

    @property
    def es_phase(self) -> int:
        return self._measured[1].es_phase

    @property
    def _measured(self) -> tuple[Cine, Analysis]:
        if self._images is None:
            raise ValueError(f"Nothing was measured: the study was {gist(self.document)}")
        return self._images

    def __repr__(self) -> str:
        return f"<CineResult: {gist(self.document)}>"


def _arrays(series: Mapping[str, Any]) -> dict[str, NDArray[np.float64]]:
    return {name: np.array(values, np.float64) for name, values in series.items()}
