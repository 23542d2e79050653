"""A reviewer's corrections, as the page sends them and the job stores them. Free of torch."""

import base64
import zlib
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from pipeline.types import LV, MAX_SLICES, Subject
from worker.report.overlays import Overlays

Index = Annotated[int, Field(ge=0, strict=True)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class EditedImage(Strict):
    phase: Index
    slice: Index
    labels: str
    """The heart's box of one image, a byte for each pixel: zlib, then base64."""

    def decoded(self, shape: tuple[int, ...]) -> NDArray[np.uint8]:
        size = shape[0] * shape[1]
        try:
            data = zlib.decompressobj().decompress(base64.b64decode(self.labels), size + 1)
        except zlib.error as error:
            raise ValueError("The labels are not zlib data.") from error
        if len(data) != size or max(data) > LV:
            raise ValueError(f"The labels must be {size} bytes, each from 0 to {LV}.")
        return np.frombuffer(data, np.uint8).reshape(shape)


class Changes(Strict):
    series: Annotated[tuple[Index, ...], Field(min_length=1)] | None = None
    """Places in the result's list of series. Choosing others starts again from the images."""
    ed_phase: Index | None = None
    es_phase: Index | None = None
    images: Annotated[tuple[EditedImage, ...], Field(max_length=32 * MAX_SLICES)] = ()
    height_cm: Annotated[float, Field(ge=45, le=230)] | None = None
    weight_kg: Annotated[float, Field(ge=2, le=300)] | None = None

    @property
    def touches_contours(self) -> bool:
        return bool(self.images) or (self.ed_phase, self.es_phase) != (None, None)

    def check(self, series: int, overlays: Overlays | None, phases: tuple[int, int]) -> None:
        """Raises `ValueError` with a message for the reviewer. `phases` are the old ED and ES."""
        if self == Changes():
            raise ValueError("Nothing has been changed.")
        body = Subject(height_cm=self.height_cm, weight_kg=self.weight_kg, age_years=0)
        if self.height_cm and self.weight_kg and body.body_surface_m2 is None:
            raise ValueError("Enter a plausible height in cm together with a weight in kg.")
        if self.series is not None:
            if self.touches_contours or max(self.series) >= series:
                raise ValueError("Choose series from the list, and correct contours afterwards.")
            return
        if overlays is None:
            raise ValueError("This result has no contours. Choose the series to measure.")
        ed, es = self.phases(*phases)
        if ed == es or max(ed, es) >= overlays.shape[0]:
            raise ValueError("ED and ES must be two different phases of the cine.")
        for image in self.images:
            if image.phase >= overlays.shape[0] or image.slice >= overlays.shape[1]:
                raise ValueError("An edited image is not in the cine.")
            image.decoded(overlays.box_shape)

    def phases(self, ed: int, es: int) -> tuple[int, int]:
        return (
            ed if self.ed_phase is None else self.ed_phase,
            es if self.es_phase is None else self.es_phase,
        )
