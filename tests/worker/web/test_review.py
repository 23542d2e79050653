"""Corrections and decisions, from the request to what the PACS holds."""

import base64
import zlib
from functools import partial

import numpy as np
import pytest

from tests.support import forms, reports
from tests.support.bench import Bench
from worker.audit.replay import replay
from worker.report.overlays import NAME, Overlays
from worker.web.files import stored_file


def edited(bench, phase, index, change):
    labels = change(Overlays(stored_file(bench.site, 1, NAME)[0]).get(f"labels_{index}")[phase])
    return {
        "phase": phase,
        "slice": index,
        "labels": base64.b64encode(zlib.compress(labels.tobytes())).decode(),
    }


def correct(bench, client, base, **changes):
    response = client.post(f"/api/predictions/{base}/corrections", json=changes)
    assert response.status_code == 200, response.text
    bench.process([])
    return response.json()["id"], bench.result(response.json()["id"])


def decide(bench, client, prediction, decision, **form):
    response = client.post(
        f"/api/predictions/{prediction}/decision", json={"accepted": decision == "accept", **form}
    )
    assert response.status_code == 200, response.text
    bench.process([])


def test_corrections_add_up_keep_the_original_and_are_sent_once_accepted(
    bench, scan, pacs, clients
):
    bench.process(scan.update(PatientSize=None).files())
    client, first = clients(bench.site)["reviewer"], bench.result(1)
    second_id, second = correct(bench, client, 1, height_cm=180, weight_kg=80)
    assert second["lv"]["edv_ml"] == first["lv"]["edv_ml"]
    assert (second["saliency"], second["curves"]) == (first["saliency"], first["curves"])
    assert (second["lv"]["edv_ml_m2"], second["flags"]) == (
        pytest.approx(first["lv"]["edv_ml"] / 2, abs=0.1),
        [],
    )

    es = first["cine"]["es_phase"]
    cavity_ml = (
        (Overlays(stored_file(bench.site, 1, NAME)[0]).get("labels_1")[es] == 3).sum()
        * 1.8**2
        / 100
    )
    dropped = edited(bench, es, 1, lambda labels: np.where(labels > 1, 0, labels).astype(np.uint8))
    third_id, third = correct(bench, client, second_id, images=[dropped])
    cavity_ml += first["bases"]["lv"]["cut_ml"]["cavity"][es]
    assert third["lv"]["esv_ml"] == pytest.approx(first["lv"]["esv_ml"] - cavity_ml, abs=0.1)
    assert (third["body"]["surface_m2"], third["flags"][0]["code"]) == (2, "uncorrected_phases")
    assert (bench.result(1), len(pacs.received)) == (first, 8)

    decide(bench, client, third_id, "accept", label="DCM", comment="Basal slice is atrial at ES.")
    report = pacs.reports[-1]
    assert (report.VerificationFlag, report.VerifyingObserverSequence[0].VerifyingObserverName) == (
        "VERIFIED",
        "reviewer",
    )
    assert reports.predecessor(report) == pacs.reports[0].SOPInstanceUID
    assert reports.lv_ef(report) == third["lv"]["ef_percent"]
    assert "atrial at ES" in reports.texts(report)
    assert {seg.SOPInstanceUID for seg in pacs.segs[2:]} <= {
        uid for _, uid in reports.evidence(report)
    }
    assert [seg.SegmentSequence[0].SegmentAlgorithmType for seg in pacs.segs[2:]] == [
        "SEMIAUTOMATIC"
    ] * 2
    assert bench.statuses() == ["superseded", "superseded", "analysed"]
    assert replay(bench.site, third_id, "auditor") == ([], [])
    assert bench.problems() == []


def test_choosing_other_phases_and_another_series(bench, scan, clients):
    other = forms.faster(forms.duplicate(scan)).as_series(2).update(PixelSpacing=[1.9, 1.9])
    bench.process([*scan.as_series(1).files(), *other.files()])
    client, first = clients(bench.site)["reviewer"], bench.result(1)
    second_id, second = correct(bench, client, 1, es_phase=2)
    assert second["lv"]["esv_ml"] == first["curves"]["lv_volume_ml"][2]
    third_id, third = correct(bench, client, second_id, series=[1])
    assert third["lv"]["edv_ml"] == pytest.approx(
        first["lv"]["edv_ml"] * (1.9 / 1.8) ** 2, rel=0.03
    )
    assert [note["used"] for note in bench.history(third_id)["predictions"][-1]["series"]] == [
        False,
        True,
    ]
    for changes in (
        {},
        {"es_phase": 99},
        {"ed_phase": 3},
        {"height_cm": 1.8, "weight_kg": 80},
        {"height_cm": 108},
        {"series": [7]},
        {"restore": 99},
        {"restore": 1, "es_phase": 2},
        {"overrule": ["slice_out_of_step"]},
        {"planes": [{"side": "lv", "moment": "ed", "slices_above": 10}]},
        {"images": [{"phase": 0, "slice": 0, "labels": "x"}]},
    ):
        assert (
            client.post(f"/api/predictions/{third_id}/corrections", json=changes).status_code == 422
        )
    assert client.post("/api/predictions/1/corrections", json={"es_phase": 1}).status_code == 409


def test_contours_that_failed_their_checks_can_be_corrected(bench, scan, clients):
    pixels = [image.PixelData for image in scan.slices[3]]
    for phase, image in enumerate(scan.slices[3]):
        image.PixelData = pixels[phase - 4]
    assert bench.process(scan.files())["lv_ef_percent"] is None
    client = clients(bench.site)["reviewer"]
    second_id, second = correct(bench, client, 1, height_cm=180, weight_kg=80)
    assert second["lv"]["ef_percent"] is None
    later, same = second["cine"]["es_phase"] + 1, edited(bench, 0, 5, lambda labels: labels)
    moved_id, moved = correct(bench, client, second_id, es_phase=later, images=[same])
    assert moved["lv"]["ef_percent"] is None
    assert "slice_out_of_step" in [flag["code"] for flag in moved["flags"]]
    second_id, restored = correct(bench, client, moved_id, restore=second_id)
    assert (restored["cine"], restored["body"]) == (second["cine"], second["body"])
    stored = Overlays(stored_file(bench.site, 1, NAME)[0]).get("labels_3")
    ed, es = (second["cine"][key] for key in ("ed_phase", "es_phase"))
    images = [edited(bench, phase, 3, lambda _, p=phase: stored[p - 4]) for phase in (ed, es)]
    third_id, third = correct(bench, client, second_id, images=images)
    assert third["lv"]["ef_percent"] == pytest.approx(58, abs=6)
    assert correct(bench, client, third_id, height_cm=181)[1]["lv"]["ef_percent"] is not None


def test_a_rejection_withdraws_the_result(bench, scan, pacs, clients):
    bench.process(scan.files())
    client = clients(bench.site)["reviewer"]
    assert client.post("/api/predictions/1/decision", json={"accepted": False}).status_code == 422
    decide(bench, client, 1, "reject", comment="Wrong patient.")
    summary, pdf, report = pacs.received[8:]
    assert all("withdrawn" in dataset.SeriesDescription for dataset in (summary, pdf, report))
    assert reports.predecessor(report) == pacs.reports[0].SOPInstanceUID
    assert (reports.numbers(reports.walk(report)), "Wrong patient." in reports.texts(report)) == (
        {},
        True,
    )
    assert client.post("/results/1/resend").status_code == 303
    bench.deliver()
    assert pacs.raw[11:] == pacs.raw[8:11]


def test_neither_a_correction_nor_erasure_cancels_an_unsent_withdrawal(bench, scan, pacs, clients):
    bench.process(scan.files())
    by_role, pacs.answer = clients(bench.site), lambda *_: 0xA700
    decide(bench, by_role["reviewer"], 1, "reject", comment="Wrong contours.")
    body = {"es_phase": 2, "seen_review": 1}
    assert by_role["reviewer"].post("/api/predictions/1/corrections", json=body).status_code == 200
    bench.process([])
    erase = partial(
        by_role["administrator"].post,
        "/results/1/erase",
        data={"patient_id": "SYNTHETIC", "study": 1},
    )
    assert erase().status_code == 409
    pacs.answer = lambda *_: 0
    bench.deliver()
    assert "withdrawn" in pacs.reports[-1].SeriesDescription
    assert erase().status_code == 200
    assert "Erased study" in by_role["auditor"].get("/results/1").text
    assert bench.problems() == []


def test_a_site_can_hold_results_until_they_are_accepted(tmp_path, scan, pacs, clients):
    with Bench(
        tmp_path, destinations=[pacs.destination], report={"hold_until_accepted": True}
    ) as bench:
        bench.process(scan.files())
        client = clients(bench.site)["reviewer"]
        assert (client.post("/results/1/resend").status_code, pacs.received) == (409, [])
        decide(bench, client, 1, "accept")
        assert len(pacs.received) == 8
        assert [report.VerificationFlag for report in pacs.reports] == ["VERIFIED"]
        assert "PredecessorDocumentsSequence" not in pacs.reports[0]


def test_other_results_need_the_same_issuer_id_and_birth_date(bench, phantom_scan, clients):
    for day, born, issuer in [
        ("20260101", "19700101", "A"),
        ("20250101", "19700101", "A"),
        ("20240101", "19700101", "B"),
        ("20230101", "", "A"),
    ]:
        study = phantom_scan.copy().as_study(
            StudyDate=day, PatientBirthDate=born, IssuerOfPatientID=issuer
        )
        bench.process(study.files()) if day[:4] == "2026" else (
            bench.receive(study.files()[:1]),
            bench.pretend(*bench.enqueue()),
        )
    text = clients(bench.site)["auditor"].get("/results/1").text
    assert [year for year in ("2025", "2024", "2023") if f">{year}-01-01<" in text] == ["2025"]
