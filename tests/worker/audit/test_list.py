"""The audit list, its filters and its exports."""

import csv
import io
import json
import re

import pytest

from db.audit import queries
from db.results import erasure
from worker.report import spreadsheet

RELEASED_KEYS = """
    id status kind created_at study_id study_uid patient_id patient_name accession study_date
    revision label review_state refusal_code final_label lv_edv_ml lv_esv_ml lv_ef_percent
    lv_mass_g rv_edv_ml rv_ef_percent model software error delivery_error
"""


def listed(client, query=""):
    page = client.get(f"/audit?{query}").raise_for_status().text
    return [int(number) for number in re.findall(r'href="/results/(\d+)"', page)]


@pytest.fixture(params=[0, queries.FEW_MATCHES], ids=["many", "few"])
def each_plan(request, monkeypatch):
    monkeypatch.setattr(queries, "FEW_MATCHES", request.param)


@pytest.mark.usefixtures("each_plan")
def test_received_stays_when_a_study_is_analysed_again_and_each_date_has_its_filter(
    any_clinic, client_of
):
    clinic = any_clinic
    clinic.today("2026-01-10")
    first = clinic.study()
    clinic.today("2026-02-20")
    again, other = clinic.reanalyse(first, 60), clinic.study()
    client = client_of(clinic)
    rows = client.get("/api/predictions").json()
    assert [(row["received_at"][:10], row["analysed_at"][:10]) for row in rows] == [
        ("2026-02-20", "2026-02-20"),
        ("2026-01-10", "2026-02-20"),
        ("2026-01-10", "2026-01-10"),
    ]
    assert re.findall(r">(2026-0[12]-[12]0)<small", client.get("/audit?model=b").text) == [
        "2026-01-10",
        "2026-02-20",
    ]
    assert listed(client, "received_from=2026-01-10&received_to=2026-01-10") == [again, first]
    assert listed(client, "received_from=2026-01-11") == [other]
    assert listed(client, "analysed_from=2026-02-20") == [other, again]
    assert listed(client, "analysed_to=2026-02-19") == [first]


@pytest.mark.usefixtures("each_plan")
def test_a_measurement_is_chosen_from_a_list_with_two_bounds(clinic, client_of):
    low, middle, high = (clinic.study(ef, lv_mass_g=2 * ef) for ef in (20, 40, 60))
    client = client_of(clinic)
    assert listed(client, "measurement=lv_ef_percent&low=&high=40") == [middle, low]
    assert listed(client, "measurement=lv_ef_percent&low=0&high=0") == []
    assert listed(client, "range=lv_ef_percent:30:&measurement=lv_mass_g&low=100") == [high]
    page = client.get("/audit?measurement=lv_mass_g&low=0&high=40.125").text
    assert '<option value="lv_mass_g" selected>LV mass (g)' in page
    assert re.findall(r'name="(?:low|high)" value="(.*?)"', page) == ["0", "40.125"]
    assert '<td class="number">40.0' in page


@pytest.mark.parametrize(
    ("query", "problem"),
    [
        ("measurement=lv_ef_percent&low=60&high=40", "The bounds of LV EF are reversed"),
        ("received_from=2026-02-01&received_to=2026-01-01", "dates of receipt are reversed"),
        ("low=3", "Choose the measurement"),
    ],
)
def test_a_filter_that_can_match_nothing_is_said_to_be_wrong(query, problem, clinic, client_of):
    client = client_of(clinic)
    page, export = client.get(f"/audit?{query}"), client.get(f"/api/predictions.csv?{query}")
    assert (page.status_code, export.status_code) == (422, 422)
    assert problem in page.text
    assert problem in export.text
    assert f'value="{query.rpartition("=")[2]}"' in page.text
    assert "Nothing matches" not in page.text


def test_an_export_has_the_cohorts_columns_the_released_keys_and_marks_the_erased(
    clinic, client_of, cli
):
    clinic.study(30)
    clinic.study(61, name="=Müller^Jo", lv_sv_ml=90)
    with clinic.bench.write() as session:
        erasure.erase(session, 1, "administrator", clinic.bench.site.store.unlink)
    client = client_of(clinic)
    content = client.get("/api/predictions.csv").content
    assert content.startswith(b"\xef\xbb\xbf")
    kept, erased = csv.DictReader(io.StringIO(content.decode("utf-8-sig")))
    assert set(spreadsheet.COLUMNS) <= kept.keys()
    assert (kept["lv_sv_ml"], kept["lv_ef_percent_low"], kept["slices"]) == ("90.0", "57.0", "10")
    assert (kept["patient_name"], kept["erased"]) == ("'=Müller^Jo", "False")
    assert (erased["patient_id"], erased["erased"], erased["lv_ef_percent"]) == ("", "True", "30.0")
    assert client.get("/audit").text.count("Erased study") == 1
    assert "(erased)" in cli(clinic.bench, "audit", "list")
    assert json.loads(cli(clinic.bench, "audit", "list", "--json"))[0].keys() >= set(
        RELEASED_KEYS.split()
    )
