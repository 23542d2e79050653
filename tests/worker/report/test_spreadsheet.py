import csv
import io
import json
from dataclasses import replace
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from pipeline.types import Finding
from worker.report.result import from_json
from worker.report.spreadsheet import COLUMNS, csv_lines, row


def read_back(lines):
    return list(csv.reader(io.StringIO("".join(lines).encode().decode("utf-8-sig"), newline="")))


def test_a_row_has_every_value_interval_and_flag(analysis):
    result = analysis.result
    cells = row(result, path="a")
    assert tuple(cells) == COLUMNS
    assert result.values.items() <= cells.items()
    assert len(result.intervals) > 20
    for key, interval in result.intervals.items():
        assert (cells[f"{key}_low"], cells[f"{key}_high"]) == interval
    assert cells["aha16_thickness_mm"] == result.segments["thickness_mm"][15]
    assert set(cells["flags"].split()) == {flag.code for flag in result.flags}


def test_a_refusal_and_a_failure_have_the_same_columns():
    stored = json.loads((Path(__file__).parent / "release" / "refused.json").read_text())
    refused, failed = row(from_json(stored)), row(None, status="failed", error="No disk.")
    assert tuple(refused) == tuple(failed) == COLUMNS
    assert (refused["refusal_code"], refused["lv_ef_percent"]) == (stored["refusal"]["code"], None)


def test_a_value_outside_its_range_is_named(analysis):
    said = {"message": "", "source": "", "direction": "low"}
    findings = (
        Finding(code="low_lv_ef", measurement="lv_ef_percent", **said),
        Finding(code="outside_range", measurement="lv_mass_g_m2", borderline=True, **said),
    )
    cells = row(replace(analysis.result, findings=findings))
    assert cells["findings"] == "low_lv_ef outside_range:lv_mass_g_m2:low(borderline)"


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")), st.sampled_from("=+-@\t"))
def test_no_text_becomes_a_formula_or_a_second_cell(text, start):
    lines = list(csv_lines(["a", "b"], [{"a": start + text, "b": -1.5}]))
    assert lines[0].encode().startswith(b"\xef\xbb\xbf")
    assert read_back(lines) == [["a", "b"], [f"'{start}{text}", "-1.5"]]
