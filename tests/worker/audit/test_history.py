"""A study's history, and its revisions compared."""

import html
import json
import re
from itertools import product
from pathlib import Path

from db import chain
from db.audit.tally import COMPARED
from db.results import erasure
from tests.support.stand_ins import DOUBT
from worker.audit import changes
from worker.audit.replay import differences
from worker.audit.story import story
from worker.audit.views import record_file_view
from worker.jobs.changes import Changes
from worker.report.result import from_json, to_json

RELEASED = Path(__file__).parents[1] / "report" / "release" / "analysed.json"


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


def test_the_files_that_the_first_release_logged_with_each_page_are_no_more_views(clinic):
    number = clinic.study()
    with clinic.bench.write() as session:
        for details in [{}, {"file": "overlays.npz"}, {"file": "overlays.npz"}] * 2:
            chain.append(session, "viewed", "auditor", 1, prediction=number, **details)
    assert [each.views for each in told(clinic, number).visitors] == [2]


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


def test_a_dropped_slice_is_named_once_and_a_flag_that_goes_is_named_too(bench, tiny):
    first = bench.process(tiny.files())["id"]
    bench.correct(first, es_phase=2)
    bench.process([])
    (entry,) = (entry for entry in story(bench.history(first)).steps if entry.compared)
    assert entry.effect[-1] == f"Flag gone: {DOUBT.message}"
    places = [*product(range(20), (0, 1, 2, 9)), (3, 5), (7, 5)]
    asked = {"images": [{"phase": phase, "slice": index} for phase, index in places]}
    assert list(changes.what_changed(asked, from_json(bench.result(first)))) == [
        "Redrew the contours in slices 1 to 3, 10 at phases 1 to 20; slice 6 at phases 4, 8."
    ]


def test_nothing_that_an_auditor_is_shown_leads_to_an_erased_patient(clinic, client_of, cli):
    bench, first = clinic.bench, clinic.study(name="Zork^Zed")
    second = clinic.correct(first, 50, {"height_cm": 171.25, "weight_kg": 71.75})
    clinic.sign(second, comment="Mr Zork.", impression="Zork's heart.")
    bench.sql("UPDATE outputs SET sop_uid = '2.25.4242', series_uid = '2.25.4343'")
    leads = ["Zork", "171.25", "71.75", "2.25.4242", "2.25.4343", bench.rows()[0]["study_uid"]]
    client = client_of(clinic)

    def shown():
        paths = f"api/predictions/{first}", f"results/{second}/compare", "api/predictions.csv"
        texts = [client.get(f"/{path}").text for path in (*paths, "api/events.csv")]
        texts.append(cli(bench, "audit", "show", second))
        return [lead for lead in leads if any(lead in text for text in texts)]

    assert shown() == leads
    with bench.write() as session:
        erasure.erase(session, 1, "administrator", bench.site.store.unlink)
    assert shown() == []


def test_a_replay_gives_one_line_to_all_that_an_earlier_release_did_not_store():
    stored = json.loads(RELEASED.read_text())
    today = to_json(from_json(stored))
    assert differences(stored, today) == []
    today["lv"] |= {"ef_percent": 1.0, "edd_mm": 50.0}
    today["intervals"] = {"lv_ef_percent": [0, 2], "lv_edv_ml": [1, 3]}
    assert differences(stored, today) == [
        f"lv.ef_percent: stored {stored['lv']['ef_percent']}, now 1.0",
        "Not stored, but given now: lv.edd_mm, intervals",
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
    clinic.sign(fourth, label="HCM")
    client = client_of(clinic)
    page = words(client.get(f"/results/{fourth}/compare?other={second}").text)
    assert re.search(r"Accepted by reviewer, .* UTC\. Signed as .*\(HCM\)", page)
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
    table = cli(clinic.bench, "audit", "compare", fourth, second)
    assert all(text in table for text in ("-7.5", "Accepted by reviewer"))
