"""The filters of a list, as a query string gives them."""

from datetime import date
from typing import Annotated, Any, Literal

from fastapi import Query
from pydantic import BaseModel, Field, field_validator, model_validator

from db.audit import queries
from worker.audit import search

PAGE_ROWS = 50
Text = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]


class Search(BaseModel):
    patient: Text | None = Field(None, description="An id, or the start of a name.")
    accession: Text | None = None
    study_from: date | None = None
    study_to: date | None = None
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
    range: list[Text] = Field([], max_length=10, description="Such as lv_ef_percent:20:40.")
    before: int | None = Field(None, ge=1, lt=2**31, description="Only ids below this one.")
    limit: int | None = Field(None, ge=1, lt=2**31)
    page: int = Field(1, ge=1, le=10_000, description="Of the worklist.")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A form sends its empty fields too."""
        return {
            k: v.strip() if isinstance(v, str) else v
            for k, v in values.items()
            if v not in ("", [""])
        }

    @field_validator("range")
    @classmethod
    def _parse(cls, ranges: list[str]) -> list[str]:
        for text in ranges:
            search.parse_range(text)
        return ranges

    @property
    def filter(self) -> queries.Filter:
        plain = self.model_dump(exclude={"range", "before", "limit", "page"})
        return queries.Filter(**plain, ranges=tuple(map(search.parse_range, self.range)))


Searched = Annotated[Search, Query()]
