"""A `Result` as JSON, and back."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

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
    """An abnormal measurement ranks above a pattern, and that above a flag or a borderline one."""
    concerns = [f for f in result.flags if f.code not in ("no_body_size", "no_timing")]
    pathological = result.diagnosis.label not in (None, "NOR")
    abnormal = any(not finding.borderline for finding in result.findings)
    return 4 * abnormal + 2 * pathological + bool(concerns or result.findings)
