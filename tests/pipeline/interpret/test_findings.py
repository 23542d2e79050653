import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.interpret.impression import interpreted
from pipeline.interpret.ranges import ReferenceRange, ranges_for
from pipeline.measurements import tabled
from pipeline.types import Analysed, Diagnosis, Subject
from tests.support.bench import LAYOUT

MAN = Subject(sex="M", age_years=45)
HEALTHY = {
    "lv_ef_percent": 60,
    "lv_edv_ml": 160,
    "lv_edv_ml_m2": 80,
    "lv_mass_g": 110,
    "lv_mass_g_m2": 55,
    "lv_max_wall_mm": 10,
    "rv_ef_percent": 55,
    "rv_edv_ml": 170,
    "rv_edv_ml_m2": 85,
    "body_surface_m2": 2,
}


def judged(subject=MAN, intervals=None, **values):
    result = Analysed(
        **tabled(HEALTHY | values, {}, {}, Diagnosis()),
        intervals=intervals or {},
        thickest_segment=7,
        cine=LAYOUT,
        provenance={},
    )
    return interpreted(result, (), subject)


def limits(key, site=(), **subject):
    found = ranges_for(site, Subject(**subject)).get(key)
    return found and (found.low, found.high)


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ({"sex": "M", "age_years": 29.9}, (65, 119)),
        ({"sex": "M", "age_years": 30}, (61, 116)),
        ({"sex": "F", "age_years": 101}, (46, 87)),
        ({"sex": "F"}, (46, 102)),
        ({"sex": "O", "age_years": 55}, (51, 109)),
        ({}, (46, 119)),
        ({"sex": "M", "age_years": 17.9}, None),
    ],
)
def test_the_range_is_that_of_everyone_whom_the_patient_could_be(subject, expected):
    assert limits("lv_edv_ml_m2", **subject) == expected


def test_a_sites_most_specific_range_replaces_the_shipped_one():
    site = [
        ReferenceRange(measurement="lv_ef_percent", low=low, high=80, source="ours", **who)
        for low, who in (
            (57, {"sex": "F", "min_age": 60}),
            (55, {"sex": "F", "min_age": 18, "max_age": 59}),
            (54, {"min_age": 8, "max_age": 17}),
        )
    ]
    women = [limits("lv_ef_percent", site, sex="F", age_years=age) for age in (5, 10, 59, 60, None)]
    assert women == [None, (54, 80), (55, 80), (57, 80), (55, 80)]
    assert limits("lv_ef_percent", site, sex="M", age_years=45) == (47, 72)
    assert limits("lv_ef_percent", site, age_years=45) == (47, 80)


@pytest.mark.parametrize(
    ("value", "interval", "mark", "code"),
    [
        (30, (25, 39.9), "low", "low_lv_ef"),
        (38, (33, 44), "low", "low_lv_ef"),
        (43, None, "low", "outside_range"),
        (43, (39, 48), "borderline", "low_lv_ef"),
        (45, (41, 49), "borderline", "outside_range"),
        (49.9, None, "borderline", "reduced_lv_ef"),
        (50, (45, 55), "", None),
        (80, (74, 85), "high", "outside_range"),
    ],
)
def test_a_finding_is_sure_only_if_its_whole_interval_is_past_a_limit(value, interval, mark, code):
    result = judged(lv_ef_percent=value, intervals=interval and {"lv_ef_percent": interval})
    assert result.mark("lv_ef_percent") == mark
    assert [finding.code for finding in result.findings] == ([code] if code else [])
    assert all(f.message.startswith("Borderline") == f.borderline for f in result.findings)


@given(st.floats(5, 49.9), st.sampled_from([None, 9, 20, 80]), st.sampled_from([None, "M", "F"]))
def test_an_lv_ef_under_50_is_marked_in_anyone(ef, age, sex):
    result = judged(Subject(sex=sex, age_years=age), lv_ef_percent=ef)
    assert result.mark("lv_ef_percent") in ("low", "borderline")


def test_thresholds_hold_without_a_range():
    child = judged(Subject(age_years=12), lv_max_wall_mm=15, rv_ef_percent=25)
    assert [finding.code for finding in child.findings] == ["low_rv_ef", "thick_wall"]
    assert "within range" not in child.impression
    assert child.impression.endswith("those of adults. No reference range applies at this age.")


def test_the_impression_tells_each_finding_with_its_value():
    sick = judged(lv_ef_percent=25, lv_edv_ml_m2=150, lv_esv_ml_m2=112, lv_max_wall_mm=17)
    assert sick.impression == (
        "LV ejection fraction is low (25.0%), and the LV is dilated (EDV 150.0 mL/m²). "
        "LV mass is within range (55.0 g/m²), and the wall is thick (up to 17.0 mm, mid "
        "anteroseptal). RV ejection fraction is within range (55.0%), and RV size is within "
        "range (EDV 85.0 mL/m²). Also, LV ESV index is high."
    )


def test_the_impression_says_why_a_value_within_its_range_has_a_finding():
    text = judged(intervals={"rv_ef_percent": (38, 70)}, lv_edv_ml_m2=105).impression
    assert "dilated (EDV 105.0 mL/m², within range, but past a threshold)" in text
    assert "possibly low (55.0%, within range, but its interval crosses a threshold)" in text


def test_the_impression_calls_nothing_normal_that_was_not_judged():
    unknown = dict.fromkeys(key for key in HEALTHY if key.endswith("m2") or key.startswith("rv"))
    assert judged(**unknown).impression == (
        "LV ejection fraction is within range (60.0%), and LV EDV is 160.0 mL. LV mass is "
        "110.0 g. The RV could not be measured. Size and mass are not judged without height and "
        "weight."
    )
