"""From corrections on the worklist to a model of the site's own."""

import base64
import gzip
import json
import re
import shutil
import zlib
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import cinebeat
from pipeline.data.acdc import patient_folders, read_patient
from pipeline.networks.model_folder import MANIFEST, SHIPPED, ModelFolder
from pipeline.training import loop
from pipeline.types import LV, MYOCARDIUM, RV
from tests.support import stand_ins
from tests.support.studies import SMALL, SUBJECT, Scan
from worker import steps
from worker.cli.main import app
from worker.cli.terminal import Failure
from worker.jobs.recipe import overlays_hash
from worker.report.overlays import Overlays


def overlays_of(bench, number):
    with bench.read() as session:
        return Overlays(bench.site.store.path(overlays_hash(session, number)))


def thicken_wall(client, stored, number, phase, index):
    """As the page sends it: the cavity's outermost pixels on the left become muscle."""
    labels = stored.whole_labels()[phase, index]
    labels[(labels == LV) & (np.roll(labels, 1, axis=1) != LV)] = MYOCARDIUM
    packed = base64.b64encode(zlib.compress(labels[stored.box].tobytes())).decode()
    changes = {"images": [{"phase": phase, "slice": index, "labels": packed}]}
    return client.post(f"/api/predictions/{number}/corrections", json=changes).json()["id"], labels


def two_folds(folder):
    """The shipped model, less the folds that would only make training longer."""
    manifest = json.loads((shutil.copytree(SHIPPED, folder) / MANIFEST).read_text())
    (folder / MANIFEST).write_text(json.dumps(manifest | {"folds": manifest["folds"][:2]}))
    return folder


def test_corrections_become_a_model_that_results_name(bench, clients, cli, tmp_path, monkeypatch):
    for name in ("write_images", "write_reports"):
        monkeypatch.setattr(f"worker.report.objects.{name}", lambda *_, **__: [])
    monkeypatch.setattr(loop, "BATCH", 2)
    phantoms = [replace(SMALL, size=96, seed=seed) for seed in (1, 2)]
    scans = [
        Scan.of_exam(p.exam(SUBJECT)).update(PatientID=f"SECRET{p.seed}", PatientName="DOE^JANE")
        for p in phantoms
    ]
    for scan in scans:
        bench.receive(scan.files())
    bench.work()
    client, ed = clients(bench.site)["reviewer"], bench.result(1)["cine"]["ed_phase"]
    revision, drawn = thicken_wall(client, overlays_of(bench, 1), 1, ed, 4)
    bench.work()
    for number in (revision, 2):
        client.post(
            f"/api/predictions/{number}/decision", json={"accepted": True}
        ).raise_for_status()

    cases = tmp_path / "cases"
    assert "1 accepted and 1 corrected" in cli(bench, "export-training", "--out", cases)
    patients = {p.info["Contours"]: p for p in map(read_patient, patient_folders(cases))}
    assert np.array_equal(patients["corrected"].labels[0, 4], drawn)
    assert np.array_equal(
        patients["corrected"].images[0], [each[ed].pixel_array for each in scans[0].slices]
    )
    image = scans[0].images[0]
    secrets = "SECRET", "DOE", image.StudyDate, image.StudyInstanceUID, image.SeriesInstanceUID
    for file in cases.glob("*/*"):
        assert re.fullmatch(r"Info\.cfg|visit1_patient000[12]_frame0[12](_gt)?\.nii\.gz", file.name)
        data = file.read_bytes()
        data += gzip.decompress(data) if file.suffix == ".gz" else b""
        assert not any(secret.encode() in data for secret in secrets)
    assert [e["kind"] for e in bench.history(2)["events"]].count("training_exported") == 1
    assert bench.problems() == []

    old, new, scores = two_folds(tmp_path / "old"), tmp_path / "new", tmp_path / "scores"
    tuning = "--fine-tune", "--segmenter-steps", 1, "--readers", "St Mary's"
    cli(bench, "train", cases, "--out", new, *tuning, model_dir=old)
    shown = cli(bench, "evaluate", cases, "--compare", new, "--out", scores, model_dir=old)
    assert "too few cases" in shown
    compared = json.loads((scores / "comparison.json").read_text())
    assert [compared[m]["model"] for m in ("old", "new")] == [ModelFolder(f).id for f in (old, new)]
    assert compared["contours"]["accepted"]["scores"]["dice_lv"]["new"] > 0.9
    assert ModelFolder(new).hashes != ModelFolder(old).hashes

    monkeypatch.setenv("CINEBEAT_MODEL_DIR", str(new))
    result = cinebeat.analyze(patients["accepted"].folder)
    assert result.to_row()["model"] == ModelFolder(new).id
    low, high = result.intervals["lv_edv_ml"]
    assert low < result.values["lv_edv_ml"] < high


@pytest.fixture
def outlined(tiny, monkeypatch):
    """The stand-in trusts every label of `tiny`, and takes the layout that is put in the dict."""
    layout, analysis = {"trusted_labels": (RV, MYOCARDIUM, LV)}, steps.analyse_exam

    def laid_out(exam, *others):
        made = analysis(exam, *others)
        made.labels[:, 0, 28, 28] = RV
        return replace(made, result=replace(made.result, cine=replace(made.result.cine, **layout)))

    monkeypatch.setattr(steps, "analyse_exam", laid_out)
    return layout


def visit(bench, seed, patient_id, **values):
    scan = Scan.of_exam(replace(stand_ins.TINY, seed=seed).exam(SUBJECT))
    bench.receive(scan.update(PatientID=patient_id, **values).files())
    bench.work()
    return bench.rows()[0]["id"]


def test_only_signed_contours_leave_and_a_patients_visits_share_a_number(bench, outlined, cli):
    out = bench.site.settings.data_dir.parent / "cases"
    visit(bench, 1, "WAITING")
    bench.decide(visit(bench, 2, "REJECTED"), accepted=False)
    with pytest.raises(Failure, match="no accepted revision"):
        cli(bench, "export-training", "--out", out)
    assert not out.exists()
    for seed, patient_id in ((3, "TWICE"), (4, "TWICE"), (4, "COPY")):
        bench.decide(visit(bench, seed, patient_id))
    bench.decide(visit(bench, 5, "BURNED", BurnedInAnnotation="YES"))
    outlined["trusted_labels"] = (LV,)
    bench.decide(visit(bench, 6, "FAILED"))
    said = cli(bench, "export-training", "--out", out)
    assert all(why in said for why in ("same images", "burned", "failed its checks"))
    assert sorted(p.name for p in out.iterdir()) == ["visit1_patient0001", "visit2_patient0001"]
    assert CliRunner().invoke(app, ["export-training", "--out", str(out)]).exit_code == 2


def test_restoring_the_machines_revision_is_no_correction(
    bench, outlined, cli, tmp_path, monkeypatch
):
    def corrected(exam, correction, *_):
        return replace(correction.base, labels=np.roll(correction.base.labels, correction.ed_phase))

    monkeypatch.setattr(steps, "correct", corrected)
    first = visit(bench, 0, "P")
    bench.correct(first, ed_phase=1)
    bench.work()
    bench.correct(bench.rows()[0]["id"], restore=first)
    bench.work()
    bench.decide(bench.rows()[0]["id"])
    assert "1 accepted." in cli(bench, "export-training", "--out", tmp_path / "cases")


def test_a_case_runs_from_the_base_and_is_seen_from_the_apex(bench, outlined, cli, tmp_path):
    outlined.update(base_first=False, clockwise=False)
    bench.decide(visit(bench, 0, "P"))
    cli(bench, "export-training", "--out", tmp_path / "cases")
    (patient,) = map(read_patient, patient_folders(tmp_path / "cases"))
    stored = stand_ins.TINY.cine().pixels[[0, 3]].astype(np.uint16)
    assert np.array_equal(patient.images, stored[:, ::-1, :, ::-1])
    assert np.argwhere(patient.labels[0] == RV).tolist() == [[5, 28, 35]]
    assert patient.spacing_mm == pytest.approx((2.6, 2.6))
