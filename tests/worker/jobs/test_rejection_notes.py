"""IHE IOCM rejection notes, from the PACS and to it."""

import subprocess

import pytest
from pydicom import uid

from db.database import Conflict
from db.queue.requests import Batch
from db.results.erasure import erase
from db.results.reports import resend
from db.states import Attention
from dicom_io.network.status import Status
from tests.support.bench import Bench
from tests.support.pacs import Pacs, rejection_note
from tests.support.servers import program
from tests.support.stand_ins import said
from tests.support.studies import assemble
from worker.ingest.intake import Intake
from worker.jobs.recipe import Recipe

QUALITY, SAFETY, WORKLIST, EXPIRED, OF_INTEREST = "113001", "113037", "113038", "113039", "113000"


def notes(pacs):
    """Each one's title, and the instances that it lists."""
    return [
        (
            note.ConceptNameCodeSequence[0].CodeValue,
            {
                item.ReferencedSOPSequence[0].ReferencedSOPInstanceUID
                for item in note.ContentSequence
            },
        )
        for note in pacs.of_class(uid.KeyObjectSelectionDocumentStorage)
    ]


def uids(datasets):
    return {dataset.SOPInstanceUID for dataset in datasets}


def decide(bench, prediction, accepted):
    bench.decide(prediction, accepted=accepted)
    bench.work()
    bench.deliver()


@pytest.fixture
def asking(tmp_path, pacs, tiny):
    with Bench(tmp_path, destinations=[pacs.destination | {"rejection_notes": True}]) as bench:
        yield bench


def test_a_withdrawal_hides_the_results_only_where_that_is_asked_for(tiny, tmp_path, pacs):
    with (
        Pacs("PLAIN") as plain,
        Bench(
            tmp_path, destinations=[pacs.destination | {"rejection_notes": True}, plain.destination]
        ) as bench,
    ):
        bench.process(tiny.copy(slice(5)).files())
        latest = bench.process(tiny.files())["id"]
        assert (len(pacs.reports), notes(pacs)) == (2, [])
        results = uids(pacs.received)
        decide(bench, latest, False)
        assert (notes(pacs), notes(plain)) == ([(QUALITY, results)], [])
        assert uids(pacs.received[:-1]) == uids(plain.received)
        assert pacs.received[-1].PatientID == tiny.images[0].PatientID
        (tmp_path / "note.dcm").write_bytes(pacs.raw[-1])
        check = [program("dciodvfy"), tmp_path / "note.dcm"]
        assert (
            "Error" not in subprocess.run(check, capture_output=True, text=True, check=False).stderr
        )
        bench.process(pacs.raw[-1:])
        assert bench.sql("SELECT count(*) FROM rejections") == [(0,)]
        assert bench.problems() == []


def test_what_is_accepted_after_a_withdrawal_has_uids_that_no_note_lists(asking, tiny, pacs):
    asking.process(tiny.files())
    decide(asking, 1, False)
    count = len(pacs.received)
    decide(asking, 1, True)
    with asking.write() as session:
        resend(session, 1, asking.site.settings.routes, "administrator", hold=False)
    asking.deliver()
    ((_, hidden),), since = notes(pacs), pacs.received[count:]
    assert hidden.isdisjoint(uids(since))
    assert {uid.SegmentationStorage, uid.Comprehensive3DSRStorage} <= {d.SOPClassUID for d in since}
    decide(asking, 1, False)
    assert notes(pacs)[1][1] >= uids(d for d in since if "withdrawn" not in d.SeriesDescription)
    assert asking.problems() == []


@pytest.mark.parametrize("code", [QUALITY, SAFETY, WORKLIST])
def test_a_result_whose_images_are_all_rejected_gives_way_to_a_refusal(code, asking, tiny, pacs):
    asking.process(tiny.files())
    results = uids(pacs.received)
    row = asking.process([rejection_note(tiny.images, code)])
    assert (row["status"], row["refusal_code"]) == ("refused", "images_rejected")
    rank = Attention.REFUSED if code == QUALITY else Attention.MISFILED
    assert asking.sql(f"SELECT attention FROM jobs WHERE id = {row['id']}") == [(rank,)]
    inputs = asking.history(row["id"])["predictions"][-1]["inputs"]
    assert Recipe(inputs=inputs).read(asking.site.store).exam.code == "images_rejected"
    assert asking.process(tiny.files())["id"] == row["id"]
    decide(asking, row["id"], False)
    assert notes(pacs) == [(QUALITY if code == QUALITY else SAFETY, results)]
    assert asking.problems() == []


def test_the_images_that_are_left_are_measured_again(any_bench, tiny, pacs):
    bench = any_bench
    bench.process(tiny.files())
    row = bench.process([rejection_note(tiny.slices[-1], QUALITY)])
    assert [report.NumberOfSlices for report in pacs.reports] == [6, 5]
    assert "images_rejected" in [event["kind"] for event in bench.history(row["id"])["events"]]
    with bench.write() as session:
        erase(session, 1, "administrator", bench.site.store.unlink)
    assert (bench.sql("SELECT * FROM rejections"), bench.problems()) == ([], [])


def test_a_signed_result_stays_until_a_reviewer_acts(bench, tiny, pacs, clients):
    bench.process(tiny.files())
    decide(bench, 1, True)
    count = len(pacs.received)
    proposed = bench.process([rejection_note(tiny.slices[-1], SAFETY)])
    assert (proposed["status"], len(pacs.received)) == ("proposed", count)
    assert "The PACS has rejected images" in clients(bench.site)["reviewer"].get("/results/1").text
    with pytest.raises(Conflict, match="rejected images"):
        bench.decide(1)
    with pytest.raises(Conflict, match="has rejected"), bench.write() as session:
        resend(session, 1, bench.site.settings.routes, "administrator", hold=False)
    decide(bench, proposed["id"], True)
    assert (pacs.reports[-1].NumberOfSlices, said(pacs.reports[-1])) == (5, "reviewed")


def test_a_note_may_come_before_its_images(bench, tiny):
    bench.process([rejection_note(tiny.slices[-1], QUALITY)])
    assert bench.result(bench.process(tiny.files())["id"])["cine"]["slices"] == 5


def test_other_selections_and_other_patients_notes_change_nothing(bench, tiny, pacs):
    bench.process(tiny.files())
    bench.process([rejection_note(tiny.images, EXPIRED)])
    assert bench.sql("SELECT generation FROM studies") == [(len(tiny.images),)]
    other = tiny.copy().update(PatientID="ANOTHER")
    bench.process([rejection_note(tiny.images, OF_INTEREST), rejection_note(other.images, SAFETY)])
    assert bench.sql("SELECT id, is_current FROM predictions WHERE study_id = 1") == [(1, 1)]
    decide(bench, 1, True)
    assert [said(report) for report in pacs.reports] == ["not reviewed", "reviewed"]


def test_a_note_that_is_too_large_to_read_is_refused(bench, tiny, monkeypatch):
    monkeypatch.setattr("dicom_io.reading.elements.READS_PER_WALK", 100)
    note = rejection_note(tiny.images, SAFETY)
    assert Intake(bench.site).take(note, "PACS") is Status.CANNOT_UNDERSTAND


def test_a_note_does_not_deliver_an_imported_study(bench, tiny, pacs):
    bench.receive(tiny.files(), Batch())
    bench.work()
    row = bench.process([rejection_note(tiny.slices[-1], QUALITY)])
    assert (bench.result(row["id"])["cine"]["slices"], pacs.received) == (5, [])


def test_a_note_in_an_exported_folder_counts_too(tiny, tmp_path):
    tiny.extra.append(rejection_note(tiny.slices[0], QUALITY))
    used = {frame.instance.sop_uid for frame in assemble(tiny.write(tmp_path)).frames[0]}
    assert used == uids(loop[0] for loop in tiny.slices[1:])
