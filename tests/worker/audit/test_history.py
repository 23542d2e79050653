"""A study's history, and its revisions compared."""

import html
import json
import re

from db import chain
from db.audit.tally import COMPARED
from db.results import erasure
from worker.audit import changes
from worker.audit.story import story
from worker.audit.views import record_file_view
from worker.jobs.changes import Changes


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def told(clinic, number):
    return story(clinic.bench.history(number))


def test_no_number_of_views_pushes_out_a_correction_or_a_signature(clinic, client_of):
    first = clinic.study(50)
    second = clinic.sign(clinic.correct(first, 58))
    client = client_of(clinic)
    with clinic.bench.write() as session:
        for _ in range(110):
            chain.append(session, "viewed", "auditor", 1, prediction=second)
    page = words(client.get(f"/results/{second}").text)
    assert f"Made the corrected revision 2 (result {second})." in page
    assert f"Accepted revision 2 (result {second})." in page
    assert [(each.name, each.views) for each in told(clinic, first).visitors] == [
        ("auditor", 110 + 1)
    ]


def test_a_page_and_the_files_that_it_fetches_are_one_view(clinic, client_of):
    number = clinic.study()
    client_of(clinic).get(f"/results/{number}")
    for actor in ("auditor", "auditor", "script", "script"):
        record_file_view(clinic.bench.site, actor, 1, number, "overlays.npz")
    assert {each.name: each.views for each in told(clinic, number).visitors} == {
        "auditor": 1,
        "script": 1,
    }


def test_the_history_has_each_export_that_held_the_study_and_no_other(any_clinic, client_of, cli):
    clinic = any_clinic
    one, other = clinic.study(30), clinic.study(60)
    client = client_of(clinic)
    client.get("/api/predictions.csv")
    client.get("/api/predictions?measurement=lv_ef_percent&high=40")
    client.get("/audit?patient=P2")
    assert client.get(f"/api/predictions/{one}").json()["study"]["patient_id"] == "P1"
    cli(clinic.bench, "audit", "show", one, "--json")
    assert [entry.text for entry in told(clinic, one).exports] == [
        "Exported a list of 2 rows.",
        "Exported a list of 1 row, filtered by measurement.",
        *["Downloaded the study's whole history."] * 2,
    ]
    assert told(clinic, one).visitors == []
    assert len(told(clinic, other).exports) == 1
    assert [(v.name, v.views, v.listings) for v in told(clinic, other).visitors] == [
        ("auditor", 0, 1)
    ]


def test_a_correction_says_what_changed_and_what_that_did(clinic):
    drawn = [{"phase": 4, "slice": n, "labels": "pixels"} for n in (0, 1)]
    asked = {"ed_phase": 0, "es_phase": 4, "images": drawn}
    first = clinic.study(50, label="DCM")
    second = clinic.correct(first, 58.5, asked, lv_edv_ml=140)
    clinic.correct(second, 58.5, {"height_cm": 170}, lv_edv_ml=140, body_surface_m2=1.8)
    redrawn, measured = (entry for entry in told(clinic, first).steps if entry.compared)
    assert redrawn.notes == [
        "Moved ES from phase 4 to 5.",
        "Redrew the contours in slices 1, 2 at phase 5.",
    ]
    assert redrawn.effect == [
        "LV EF: 50.0 % → 58.5 % (+8.5)",
        "LV EDV: 150.0 mL → 140.0 mL (-10.0)",
        "Suggested pattern: DCM → NOR",
    ]
    assert measured.notes == ["Entered a height of 170 cm."]
    assert measured.effect[0] == "No volume, mass or EF changed."


def test_every_kind_of_correction_has_words(clinic):
    assert Changes.model_fields.keys() <= {*changes.PHASES, *changes.WORDED}
    first = clinic.study()
    plane = {"side": "rv", "moment": "es", "slices_above": 1.5}
    asked = {"rv_es_phase": 5, "planes": [plane], "overrule": ["rv_implausible"], "weight_kg": 70}
    second = clinic.correct(first, 50, asked)
    clinic.correct(clinic.correct(second, 55, {"restore": first}), 52, {"series": [0, 2]})
    assert [entry.notes for entry in told(clinic, first).steps if entry.compared] == [
        [
            "Moved the RV's ES from phase 4 to 6.",
            "Put the RV valve plane at ES 1.5 slices from the basal end of the stack.",
            "Overruled the fault rv_implausible.",
            "Entered a weight of 70 kg.",
        ],
        [f"Restored result {first}."],
        ["Chose 2 series to measure afresh."],
    ]


def test_a_decision_says_which_it_was_and_what_was_written_until_it_is_erased(clinic, cli):
    number = clinic.sign(clinic.study(), accepted=False, comment="Blurred.")
    motion = ["akinetic", *["normal"] * 14, None]
    clinic.sign(number, label="MINF", impression="An old infarct.", wall_motion=motion, comment="")

    def decisions():
        steps = told(clinic, number).steps
        return [[each.text, *each.notes] for each in steps if each.event["kind"] == "reviewed"]

    rejected, accepted = decisions()
    assert rejected == ["Rejected revision 1 (result 1).", "Comment: Blurred."]
    assert accepted[0] == "Accepted revision 1 (result 1)."
    assert accepted[1].endswith("(MINF); suggested: NOR.")
    assert accepted[2:] == [
        "Impression: An old infarct.",
        "Wall motion: basal anterior akinetic; 14 segments normal.",
    ]
    assert "An old infarct." in cli(clinic.bench, "audit", "show", number)
    with clinic.bench.write() as session:
        erasure.erase(session, 1, "administrator", clinic.bench.site.store.unlink)
    assert decisions() == [rejected[:1], accepted[:2]]


def test_any_two_revisions_of_a_study_can_be_compared(clinic, client_of, cli):
    first, stranger = clinic.study(refusal="missing_phases"), clinic.study()
    second = clinic.reanalyse(first, 50)
    fourth = clinic.correct(clinic.correct(second, 53), 57.5)
    client = client_of(clinic)
    page = words(client.get(f"/results/{fourth}/compare?other={second}").text)
    assert "Measurements: 1 of 2 differ" in page
    assert "LV EF (%) 46.0 to 54.0 50.0 53.5 to 61.5 57.5 +7.5" in page
    assert "+4.5" in client.get(f"/results/{fourth}/compare").text
    assert "It cannot be measured." in client.get(f"/results/{fourth}/compare?other={first}").text
    assert client.get(f"/results/{fourth}/compare?other={stranger}").status_code == 404
    found = json.loads(cli(clinic.bench, "audit", "compare", fourth, second, "--json"))
    assert {each["key"]: each["change"] for each in found["values"] if each["key"] in COMPARED} == {
        "lv_edv_ml": 0,
        "lv_ef_percent": -7.5,
    }
    assert "-7.5" in cli(clinic.bench, "audit", "compare", fourth, second)
