"""The filters of a list, as a query string gives them."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from fastapi import Query
from pydantic import BaseModel, Field, FiniteFloat, model_validator

from db.audit import queries
from worker.audit import search

PAGE_ROWS = 50
Text = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]
Number = Annotated[int, Field(ge=1, lt=2**31)]


class Form(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A form sends its empty fields too."""
        return {
            k: v.strip() if isinstance(v, str) else v
            for k, v in values.items()
            if v not in ("", [""])
        }


class Search(Form):
    patient: Text | None = Field(None, description="An id, or any part of a name.")
    accession: Text | None = None
    study_from: date | None = None
    study_to: date | None = None
    received_from: date | None = None
    received_to: date | None = None
    analysed_from: date | None = None
    analysed_to: date | None = None
    status: (
        Literal["queued", "running", "analysed", "proposed", "refused", "failed", "superseded"]
        | None
    ) = None
    label: Literal["NOR", "RVA", "HCM", "DCM", "MINF"] | None = None
    model: Text | None = Field(None, description="The start of a model's id.")
    review: Literal["unreviewed", "accepted", "rejected"] | None = None
    undelivered: bool = False
    measurement: Text | None = Field(None, description="Such as lv_ef_percent.")
    low: FiniteFloat | None = Field(None, description="The measurement's least value.")
    high: FiniteFloat | None = Field(None, description="The measurement's greatest value.")
    range: list[Text] = Field(
        [], max_length=10, description="The same in one, such as lv_ef_percent:20:40. Repeatable."
    )
    before: Number | None = Field(None, description="Only ids below this one.")
    limit: Number | None = None
    page: int = Field(1, ge=1, le=10_000, description="Of the worklist.")

    @model_validator(mode="after")
    def _makes_a_filter(self) -> Self:
        if not self.measurement and (self.low, self.high) != (None, None):
            raise ValueError("Choose the measurement that the bounds are for.")
        search.check(self.filter)
        return self

    @property
    def filter(self) -> queries.Filter:
        ranges = list(map(search.parse_range, self.range))
        if self.measurement:
            ranges.append(queries.Range(key=self.measurement, low=self.low, high=self.high))
        own = {"measurement", "low", "high", "range", "before", "limit", "page"}
        plain = self.model_dump(include=set(Search.model_fields) - own)
        return queries.Filter(**plain, ranges=tuple(ranges))


Searched = Annotated[Search, Query()]
