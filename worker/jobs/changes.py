"""A reviewer's corrections, as the page sends them and the job stores them. Free of torch."""

import base64
import zlib
from dataclasses import replace
from typing import Annotated, Literal, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from pipeline.types import LV, MAX_SLICES, Analysed, Result, Subject
from worker.report.overlays import Overlays

Index = Annotated[int, Field(ge=0, strict=True)]
Overrulable = Literal["slice_out_of_step", "volume_curve_jumps", "rv_implausible"]
OVERRULABLE = get_args(Overrulable)
"""Faults that a true heart can show. The others leave nothing to measure until they are mended."""
USUAL_BMI = 22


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


class Plane(Strict):
    side: Literal["lv", "rv"]
    moment: Literal["ed", "es"]
    slices_above: Annotated[float, Field(ge=0)]
    """From the basal end of the stack: 2 leaves out two slices, and 1.5 halves the second."""


class Changes(Strict):
    series: Annotated[tuple[Index, ...], Field(min_length=1)] | None = None
    """Places in the result's list of series. Choosing others starts again from the images."""
    restore: Annotated[Index, Field(lt=2**31)] | None = None
    """An earlier revision, whose contours, phases and body size come back."""
    ed_phase: Index | None = None
    es_phase: Index | None = None
    rv_ed_phase: Index | None = None
    rv_es_phase: Index | None = None
    planes: Annotated[tuple[Plane, ...], Field(max_length=4)] = ()
    images: Annotated[tuple[EditedImage, ...], Field(max_length=32 * MAX_SLICES)] = ()
    overrule: Annotated[tuple[Overrulable, ...], Field(max_length=len(OVERRULABLE))] = ()
    height_cm: Annotated[float, Field(ge=45, le=230)] | None = None
    weight_kg: Annotated[float, Field(ge=2, le=300)] | None = None

    @property
    def given(self) -> set[str]:
        return {name for name in Changes.model_fields if getattr(self, name) not in (None, ())}

    @property
    def body(self) -> dict[str, float]:
        return self.model_dump(include={"height_cm", "weight_kg"}, exclude_none=True)

    def check(
        self, result: Result, series: int, overlays: Overlays | None, subject: Subject
    ) -> None:
        """Raises `ValueError` with a message for the reviewer."""
        if not self.given:
            raise ValueError("Nothing has been changed.")
        if self.restore is not None:
            if len(self.given) > 1:
                raise ValueError("Restore a revision first, and correct it afterwards.")
            return
        if self.body:
            _check_body(replace(subject, **self.body))  # type: ignore[arg-type]
        if self.series is not None:
            if self.given - {"series", *self.body} or max(self.series) >= series:
                raise ValueError("Choose series from the list, and correct contours afterwards.")
        elif overlays is None or not isinstance(result, Analysed):
            raise ValueError("This result has no contours. Choose the series to measure.")
        else:
            self._check_contours(result, overlays)

    def _check_contours(self, result: Analysed, overlays: Overlays) -> None:
        phases, slices = overlays.shape[:2]
        pairs = [self.phases(*result.extremes("lv"))]
        if self.given & {"rv_ed_phase", "rv_es_phase"}:
            pairs.append(_or((self.rv_ed_phase, self.rv_es_phase), result.extremes("rv")))
        if any(ed == es or max(ed, es) >= phases for ed, es in pairs):
            raise ValueError("ED and ES must be two different phases of the cine.")
        if any(plane.slices_above >= slices for plane in self.planes):
            raise ValueError("A valve plane must lie within the stack.")
        if absent := set(self.overrule) - {flag.code for flag in result.flags}:
            raise ValueError(f"This result has no fault {absent.pop()} to overrule.")
        for image in self.images:
            if image.phase >= phases or image.slice >= slices:
                raise ValueError("An edited image is not in the cine.")
            image.decoded(overlays.box_shape)

    def phases(self, ed: int, es: int) -> tuple[int, int]:
        return _or((self.ed_phase, self.es_phase), (ed, es))


def _or(given: tuple[int | None, int | None], old: tuple[int, int]) -> tuple[int, int]:
    return old[0] if given[0] is None else given[0], old[1] if given[1] is None else given[1]


def _check_body(subject: Subject) -> None:
    """A height is judged by the patient's age even while the weight is unknown."""
    if not (height_cm := subject.height_cm):
        return
    weight_kg = subject.weight_kg or USUAL_BMI * (height_cm / 100) ** 2
    if replace(subject, weight_kg=weight_kg).body_surface_m2 is None:
        weight = f" with {subject.weight_kg:g} kg" if subject.weight_kg else ""
        age = "an adult" if subject.age_years is None else f"the age of {int(subject.age_years)}"
        raise ValueError(
            f"{height_cm:g} cm{weight} is not plausible for {age}. "
            "Enter the height in cm and the weight in kg."
        )
