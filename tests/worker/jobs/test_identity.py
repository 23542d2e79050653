"""A result names the right patient, and follows its images when they move to another."""

import re

import pytest
from pydicom.uid import generate_uid

from db.database import Conflict
from db.results import reports
from db.states import Attention
from db.tables import Job
from tests.support.stand_ins import capture, localiser, said
from worker.jobs.recipe import recipe_of


def heading(page):
    return re.search("<h1>.*</h1>", page, re.S)[0]


def held(pacs):
    return [(report.PatientID, said(report)) for report in pacs.reports]


@pytest.mark.parametrize("later", [False, True], ids=["with the cine", "after the result"])
def test_a_capture_under_another_name_renames_nobody(later, bench, tiny, pacs, clients):
    cine = tiny.update(PatientName="SMITH", PatientBirthDate="19600101").files()
    other = capture(tiny, PatientName="JONES", PatientBirthDate="19751231")
    for files in [cine, other] if later else [other + cine]:
        row = bench.process(files)
    page = clients(bench.site)["reviewer"].get("/results/1").text
    assert (row["patient_name"], "SMITH" in heading(page)) == ("SMITH", True)
    assert "also arrived as JONES, id SYNTHETIC, born 1975-12-31" in page
    bench.decide(1)
    bench.process([])
    assert {str(dataset.PatientName) for dataset in pacs.received} == {"SMITH"}
    assert bench.problems() == []


@pytest.mark.parametrize("accepted", [False, True])
def test_a_changed_name_keeps_the_decision(accepted, bench, tiny, pacs, clients):
    bench.process(tiny.update(PatientName="MULLER").files())
    bench.decide(1, accepted)
    row, sent = bench.process([]), len(pacs.received)
    assert (bench.process(tiny.update(PatientName="MUELLER").files()), len(pacs.received)) == (
        row,
        sent,
    )
    assert "also arrived as MUELLER" in clients(bench.site)["auditor"].get("/results/1").text


def test_an_unreviewed_result_is_sent_again_under_the_new_name(bench, tiny, pacs, clients):
    for name in ("MULLER", "MUELLER"):
        assert bench.process(tiny.update(PatientName=name).files())["patient_name"] == name
    assert [report.PatientName for report in pacs.reports] == ["MULLER", "MUELLER"]
    assert "MULLER" in heading(clients(bench.site)["auditor"].get("/results/1").text)


@pytest.mark.parametrize("right", [{"PatientID": "RIGHT"}, {"IssuerOfPatientID": "B"}], ids=str)
def test_a_result_for_the_wrong_patient_is_never_delivered(right, any_bench, tiny, pacs):
    bench = any_bench
    pacs.stop()
    bench.process(tiny.update(PatientID="WRONG", IssuerOfPatientID="A").files())
    bench.process(tiny.update(**right).files())
    pacs.start()
    bench.deliver()
    ((keyword, value),) = right.items()
    assert [dataset.get(keyword) for dataset in pacs.received] == [value] * 2
    with pytest.raises(Conflict, match="moved to another patient"):
        bench.decide(1)
    with pytest.raises(Conflict, match="moved to another patient"), bench.write() as session:
        reports.resend(session, 1, bench.site.settings.routes, "administrator", hold=False)
    assert [(row["id"], row["moved_to"]) for row in bench.worklist()] == [(2, None), (1, 2)]
    bench.decide(1, accepted=False)
    bench.process([])
    assert len(pacs.received) == 2
    assert bench.problems() == []


def test_one_that_was_delivered_is_put_to_a_reviewer(bench, tiny, pacs, clients):
    bench.process(tiny.copy(slice(5)).update(PatientID="WRONG").files())
    bench.decide(1)
    bench.process([])
    bench.process(tiny.update(PatientID="RIGHT").files())
    client = clients(bench.site)["reviewer"]
    assert bench.worklist()[0]["id"] == 1
    assert "under the wrong patient" in client.get("/").text
    page = client.get("/results/1").text
    assert ("reject it, to withdraw it" in page, 'value="accept"' in page) == (True, False)
    assert ('href="/results/3">another patient' in page, "Send again" in page) == (True, False)
    bench.decide(1, accepted=False)
    bench.process([])
    assert held(pacs)[1:] == [
        ("WRONG", "reviewed"),
        ("RIGHT", "not reviewed"),
        ("WRONG", "withdrawn"),
    ]
    assert "under the wrong patient" not in client.get("/").text


def test_the_order_of_arrival_decides_and_not_that_of_the_jobs(bench, tiny, pacs):
    for patient in ("WRONG", "RIGHT"):
        bench.receive(tiny.update(PatientID=patient).files())
    for job in reversed(bench.enqueue()):
        bench.runner.run(job)
        bench.deliver()
    assert held(pacs) == [("RIGHT", "not reviewed")]


def test_images_can_move_back_but_a_straggler_moves_nothing(bench, tiny):
    first = tiny.copy().update(PatientID="FIRST")
    bench.process(first.files())
    bench.process(tiny.update(PatientID="SECOND").files())
    bench.process(first.files()[:3] + localiser(first))
    assert [row["moved_to"] for row in bench.rows()] == [None, 2]
    bench.process(first.files())
    assert [row["moved_to"] for row in bench.rows()] == [1, None]
    assert bench.problems() == []


def test_other_pixels_under_the_same_uids_have_not_moved(bench, tiny):
    bench.process(tiny.files())
    for image in tiny.update(PatientID="OTHER").images:
        image.PixelData = (image.pixel_array + 1).tobytes()
    bench.process(tiny.files())
    assert [(row["status"], row["moved_to"]) for row in bench.rows()] == [("analysed", None)] * 2


def test_rejecting_a_refusal_of_mixed_images_withdraws_the_result_before_it(bench, tiny, pacs):
    bench.process(tiny.files())
    row = bench.process(tiny.copy(slice(1)).update(PatientName="OTHER").files())
    assert row["refusal_code"] == "mixed_studies"
    bench.decide(row["id"], accepted=False)
    bench.process([])
    assert held(pacs) == [("SYNTHETIC", "not reviewed"), ("SYNTHETIC", "withdrawn")]


def test_a_result_can_be_withdrawn_after_its_images_have_expired(bench, tiny, pacs):
    bench.process(tiny.update(PatientName="TWO\\NAMES").files())
    bench.expire()
    bench.decide(1, accepted=False)
    bench.process([])
    assert held(pacs)[-1] == ("SYNTHETIC", "withdrawn")


def test_the_first_files_again_rename_the_patient_back(any_bench, tiny, pacs):
    first = tiny.update(PatientName="RIGHT").files()
    for files in (first, tiny.update(PatientName="WRONG").files(), first, first):
        row = any_bench.process(files)
    assert row["patient_name"] == "RIGHT"
    assert [report.PatientName for report in pacs.reports] == ["RIGHT", "WRONG", "RIGHT"]
    assert any_bench.problems() == []


def test_the_first_files_again_mend_a_mixed_study(bench, tiny, pacs):
    bench.process(tiny.files())
    bench.process(tiny.copy(slice(1)).update(PatientName="OTHER").files())
    assert bench.process(tiny.files())["status"] == "analysed"
    assert {str(dataset.PatientName) for dataset in pacs.received} == {"SYNTHETIC^PHANTOM"}


def test_a_proposal_follows_the_details_that_the_pacs_sent_last(bench, tiny, pacs):
    first = tiny.update(PatientBirthDate="19600101").files()
    bench.process(first)
    bench.decide(1)
    for name in ("JNOES", "JONES"):
        bench.process(tiny.update(PatientName=name, PatientBirthDate="19751231").files())
    proposed = "SELECT identity FROM documents JOIN jobs ON id = prediction_id WHERE status = "
    ((identity,),) = bench.sql(proposed + "'proposed'")
    assert "JONES" in identity
    bench.process(first)
    assert [(row["id"], row["status"]) for row in bench.worklist()] == [(1, "analysed")]
    assert [said(report) for report in pacs.reports] == ["not reviewed", "reviewed"]
    assert bench.problems() == []


@pytest.mark.parametrize("new_uids", [False, True])
def test_images_move_from_a_study_that_stands_refused_as_mixed(new_uids, bench, tiny, pacs):
    bench.process(tiny.update(PatientID="WRONG").files())
    mixed = bench.process(tiny.copy(slice(1)).update(PatientName="OTHER").files())
    for image in tiny.images if new_uids else ():
        image.SOPInstanceUID = generate_uid()
    bench.process(tiny.update(PatientID="RIGHT").files())
    first = bench.worklist()[0]
    assert (first["id"], first["attention"]) == (mixed["id"], Attention.MISFILED)
    bench.decide(mixed["id"], accepted=False)
    bench.process([])
    assert held(pacs)[1:] == [("RIGHT", "not reviewed"), ("WRONG", "withdrawn")]
    assert "OTHER" not in {str(dataset.PatientName) for dataset in pacs.received}


def test_mixing_a_study_that_has_moved_does_not_hide_the_move(bench, tiny, pacs):
    wrong = tiny.copy().update(PatientID="WRONG")
    bench.process(wrong.files())
    bench.process(tiny.update(PatientID="RIGHT").files())
    for files in (wrong.copy(slice(4)).update(PatientName="OTHER").files(), localiser(wrong)):
        bench.process(files)
        first = bench.worklist()[0]
        assert (first["refusal_code"], first["attention"]) == ("mixed_studies", Attention.MISFILED)


def test_a_mixed_study_is_reported_as_its_page_names_it_and_can_be_replayed(bench, tiny, pacs):
    row = bench.process(tiny.files() + tiny.copy(slice(1)).update(PatientName="OTHER").files())
    bench.wait(minutes=60)
    bench.dispatcher.patrol()
    bench.process([])
    assert [str(report.PatientName) for report in pacs.reports] == [row["patient_name"]]
    with bench.read() as session:
        recipe = recipe_of(session, session.get_one(Job, row["id"]))
    assert recipe.read(bench.site.store).exam.code == "mixed_studies"
