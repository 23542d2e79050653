"""A `Result` as JSON, and back."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from db.states import Attention
from pipeline.measurements import tabled
from pipeline.types import Diagnosis, Flag, Refusal, Refused, Result

Json = dict[str, Any]
ADAPTER: TypeAdapter[Result] = TypeAdapter(Annotated[Result, Field(discriminator="status")])


def to_json(result: Result) -> Json:
    document: Json = ADAPTER.dump_python(result, mode="json")
    return document


def from_json(document: Json) -> Result:
    return ADAPTER.validate_python(document)


def refused(refusal: Refusal, provenance: Mapping[str, str]) -> Refused:
    why = Flag(refusal.code, refusal.message)
    return Refused(**tabled({}, {}, {}, Diagnosis()), refusal=why, provenance=provenance)


def urgency(result: Result) -> int:
    """Its gravest reason alone counts, so that a flag cannot lift it over a sicker heart."""
    concerns = [f for f in result.flags if f.code not in ("no_body_size", "no_timing")]
    reasons = {
        Attention.ABNORMAL: any(not finding.borderline for finding in result.findings),
        Attention.PATTERN: result.diagnosis.label not in (None, "NOR"),
        Attention.BORDERLINE: bool(result.findings),
        Attention.FLAGGED: bool(concerns),
        Attention.UNREVIEWED: True,
    }
    return max(rank for rank, holds in reasons.items() if holds) - Attention.UNREVIEWED
