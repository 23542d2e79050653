"""The PDF that the worklist gives, and the objects that an acceptance sends."""

from pydicom import uid

from tests.support import forms, reports
from tests.support.bench import Bench
from tests.support.readers import errors_in, pdf_pages
from tests.support.stand_ins import said


def test_a_download_says_on_every_page_whether_the_report_stands(bench, tiny, clients):
    bench.process(tiny.update(PatientName="Doe^Jan").files())
    client = clients(bench.site)["auditor"]

    def pages(number):
        return pdf_pages(client.get(f"/results/{number}/report.pdf").content)

    def stamps(number):
        words = "SUPERSEDED", "WITHDRAWN"
        return {next((word for word in words if word in page), None) for page in pages(number)}

    assert stamps(1) == {None}
    bench.decide(1, impression="My own words.")
    assert all(text in pages(1)[0] for text in ("Doe Jan", "My own words.", "Signed electr"))
    bench.process([])
    second = bench.correct(1, es_phase=2)
    bench.process([])
    bench.decide(second, accepted=False)
    bench.process([])
    bench.expire()
    assert (stamps(1), stamps(second)) == ({"SUPERSEDED"}, {"WITHDRAWN"})
    assert client.get("/results/99/report.pdf").status_code == 404


def test_the_last_study_is_the_same_patients_latest_that_stands(bench, tiny, clients):
    for day, born in [
        ("20230101", "19700101"),
        ("20240101", "19700101"),
        ("20240601", "19700101"),
        ("20250101", "19800101"),
        ("20270101", "19700101"),
        ("20260101", "19700101"),
    ]:
        bench.process(tiny.copy().as_study(StudyDate=day, PatientBirthDate=born).files())
    bench.decide(3, accepted=False)
    client = clients(bench.site)["reviewer"]
    first, last = (pdf_pages(client.get(f"/results/{n}/report.pdf").content)[0] for n in (1, 6))
    assert "Since" not in first
    assert "Since 2024-01-01 (not reviewed)" in last
    assert "Since" not in pdf_pages(client.get("/results/3/report.pdf").content)[0]


def test_all_that_an_acceptance_sends_is_reviewed(tmp_path, scan, pacs, clients):
    held = {"hold_until_accepted": True}
    with Bench(tmp_path, destinations=[pacs.destination], report=held) as bench:
        forms.a_series_for_each_slice(scan)
        bench.process(scan.files())
        bench.decide(1, impression="Für Dr 山田.", wall_motion=["akinetic"] + [None] * 15)
        bench.process([])
        assert {said(dataset) for dataset in pacs.received} == {"reviewed"}
        (report,) = pacs.reports
        assert {seg.SOPInstanceUID for seg in pacs.segs[:2]} <= {
            sop_uid for _, sop_uid in reports.evidence(report)
        }
        groups = reports.groups(report)
        assert groups["Impression"][2].TextValue == "Für Dr 山田."
        assert groups["AHA segment 1"][-1].ConceptCodeSequence[0].CodeMeaning == "Akinesis"
        (document,) = pacs.of_class(uid.EncapsulatedPDFStorage)
        download = clients(bench.site)["reviewer"].get("/results/1/report.pdf").content
        assert download == document.EncapsulatedDocument[: document.EncapsulatedDocumentLength]
        bench.decide(1, accepted=False)
        bench.process([])
        withdrawal = pacs.of_class(uid.EncapsulatedPDFStorage)[-1].EncapsulatedDocument
        assert ["WITHDRAWN" in page for page in pdf_pages(withdrawal)] == [True]
        assert bench.problems() == []
    (sent := tmp_path / "sent").mkdir()
    for number, data in enumerate(pacs.raw):
        (sent / f"{number}.dcm").write_bytes(data)
    assert errors_in(sent) == []
