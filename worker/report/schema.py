"""The JSON Schema of `result.json`: its shape from the types, its numbers from the tables."""

import json

from pydantic import ConfigDict, TypeAdapter

from pipeline.measurements import (
    AHA_SEGMENTS,
    FEATURES,
    MEASUREMENTS,
    SEGMENTAL,
    VOLUME_FEATURES,
    feature_unit,
)
from pipeline.types import Result
from worker.report.result import Json

DESCRIPTION = (
    "The result.json of one study. Each `unit` is in UCUM. Keys may be added within one `format`, "
    "so a result may lack a newer key, or hold one that is not named here."
)


def _named_numbers() -> dict[str, dict[str, Json]]:
    """For each field of a result that a table defines, what the table says of its members."""
    fields: dict[str, dict[str, Json]] = {}
    for m in MEASUREMENTS.values():
        fields.setdefault(m.group, {})[m.field] = {"title": m.name, "unit": m.unit}
    count = {"minItems": len(AHA_SEGMENTS), "maxItems": len(AHA_SEGMENTS)}
    fields["segments"] = {
        key: {"title": m.name, "unit": m.unit, **count} for key, m in SEGMENTAL.items()
    }
    fields["features"] = {
        key: {"title": name, "unit": feature_unit(key, indexed=False)}
        for key, name in FEATURES.items()
    }
    for key in VOLUME_FEATURES:
        indexed = feature_unit(key, indexed=True)
        fields["features"][key]["description"] = f"In {indexed} if `body.surface_m2` is given."
    return fields


def result_schema() -> Json:
    config = ConfigDict(use_attribute_docstrings=True)
    generated = TypeAdapter[Result](Result, config=config).json_schema()
    definitions = generated["$defs"]
    documents = definitions["Analysed"], definitions["Refused"]
    for field, members in _named_numbers().items():
        mapping = documents[0]["properties"][field]
        member_type = mapping["additionalProperties"]
        properties = {name: about | member_type for name, about in members.items()}
        definitions[field] = mapping | {"properties": properties}
        for document in documents:
            document["properties"][field] = {"$ref": f"#/$defs/{field}"}
    for document in documents:
        document["required"] = ["format", "status", *document["required"]]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "cinebeat result",
        "description": DESCRIPTION,
        "oneOf": generated["anyOf"],
        "$defs": definitions,
    }


def schema_text() -> str:
    return json.dumps(result_schema(), indent=1) + "\n"
