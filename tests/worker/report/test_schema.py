"""`release/` holds what version 0.1.0 wrote for the phantom, and for an empty folder."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from pipeline.measurements import MEASUREMENTS, SEGMENTAL
from pipeline.types import Refusal
from tests.support.installation import cinebeat
from worker.report.result import from_json, refused, to_json

PUBLISHED = Path(__file__).parents[3] / "docs" / "result.schema.json"
SCHEMA = json.loads(PUBLISHED.read_text())
VALIDATOR = Draft202012Validator(SCHEMA)


def released(status):
    return json.loads((Path(__file__).parent / "release" / f"{status}.json").read_text())


def test_the_published_schema_is_current():
    Draft202012Validator.check_schema(SCHEMA)
    advice = "run: cinebeat schema > docs/result.schema.json"
    assert cinebeat("schema").stdout == PUBLISHED.read_text(), advice


def test_it_names_every_measurement_with_its_unit():
    groups = SCHEMA["$defs"]
    assert groups["lv"]["properties"]["edv_ml_m2"]["unit"] == "ml/m2"
    for m in MEASUREMENTS.values():
        assert groups[m.group]["properties"][m.field]["unit"] == m.unit
    assert groups["segments"]["properties"].keys() == SEGMENTAL.keys()


def test_an_analysed_and_a_refused_result_validate_and_read_back(analysis):
    for result in (analysis.result, refused(Refusal("no_cine", "There is none."), {})):
        document = json.loads(json.dumps(to_json(result)))
        VALIDATOR.validate(document)
        assert from_json(document) == result


@pytest.mark.parametrize("status", ["analysed", "refused"])
def test_a_result_of_the_first_release_validates_and_opens_whole(status):
    document = released(status)
    VALIDATOR.validate(document)
    assert_holds(to_json(from_json(document)), document)


def assert_holds(newer, older):
    if isinstance(older, dict):
        for key, value in older.items():
            assert_holds(newer[key], value)
    elif isinstance(older, list):
        for pair in zip(newer, older, strict=True):
            assert_holds(*pair)
    else:
        assert newer == older


@pytest.mark.parametrize(
    "change",
    [
        {"format": 99},
        {"status": "refused"},
        {"lv": {"ef_percent": "56"}},
        {"segments": {"thickness_mm": [8.0] * 17}},
        {"cine": {"phases": 20}},
        {"flags": [{"code": "no_timing"}]},
    ],
)
def test_a_malformed_result_does_not_validate(change):
    assert not VALIDATOR.is_valid(released("analysed") | change)
