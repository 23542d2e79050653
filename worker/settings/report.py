"""What the reports say, and which objects carry them."""

from typing import Annotated, Any, Literal, Self

from pydantic import NonNegativeInt, StringConstraints, model_validator

from pipeline.interpret.ranges import ReferenceRange
from pipeline.measurements import MEASUREMENTS
from worker.settings.fields import Positive, Section

Kind = Literal["seg", "slice_seg", "sr", "map", "summary", "pdf", "movie"]
NO_ORGANISATION = "Not configured"
"""A signed SR must name one."""


class SiteRange(Section):
    measurement: str
    low: float
    high: float
    source: Annotated[str, StringConstraints(min_length=1)]
    sex: Literal["M", "F"] | None = None
    min_age: NonNegativeInt | None = None
    max_age: NonNegativeInt | None = None

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.measurement not in MEASUREMENTS or not self.low < self.high:
            raise ValueError("it needs a measurement such as lv_edv_ml_m2, and low below high")
        if self.max_age is not None and self.max_age < (self.min_age or 0):
            raise ValueError("max_age is below min_age")
        return self


class Report(Section):
    organisation: Annotated[str, StringConstraints(pattern=r"^[^\\]{1,64}$")] = NO_ORGANISATION
    seg_every_phase: bool = False
    saliency_every_phase: bool = False
    hold_until_accepted: bool = False
    refusal_after_seconds: Positive = 600
    ranges: tuple[SiteRange, ...] = ()

    @property
    def letterhead(self) -> str:
        return "" if self.organisation == NO_ORGANISATION else self.organisation

    @property
    def reference_ranges(self) -> list[ReferenceRange]:
        return [ReferenceRange(**site_range.model_dump()) for site_range in self.ranges]

    def affecting_results(self) -> dict[str, Any]:
        """What a prediction records of the settings."""
        return self.model_dump(
            mode="json", include={"ranges", "seg_every_phase", "saliency_every_phase"}
        )
