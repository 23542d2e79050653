"""The public contract, through the command itself."""

import csv
import errno
import io
import json
import subprocess
import sys
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from db.queue.requests import Batch
from pipeline.evaluation.metrics import dice
from pipeline.types import LV
from tests.support.installation import cinebeat, write_config
from tests.support.studies import SMALL, analyse_cine
from worker.cli.demo import free_port
from worker.cli.main import app
from worker.ingest.archive import import_files


@pytest.fixture
def run(bench, tmp_path):
    settings = bench.site.settings
    destinations = [
        d.model_dump(include={"ae_title", "host", "port"}) for d in settings.destinations
    ]
    config = write_config(
        tmp_path / "c.toml",
        data_dir=settings.data_dir,
        destinations=destinations,
        listener={"min_free_mb": 1},
    )

    def run(*arguments, as_process=False, **options):
        """A process takes seconds to start, but only it turns errors into an exit status."""
        words = [*map(str, arguments), "--config", str(config)]
        if as_process:
            return cinebeat(*words, **options)
        return CliRunner().invoke(app, words, catch_exceptions=False, **options)

    return run


def test_analyze_takes_nifti_files_and_acdc_folders(cine, analysis, models, tmp_path):
    patient = tmp_path / "patient101"
    patient.mkdir()
    pixels = np.ascontiguousarray(cine.pixels[[SMALL.es_phase, 0], ::-1])
    pair = nibabel.Nifti1Image(pixels.T, np.eye(4))
    pair.header.set_zooms((1.8, 1.8, 10, 1))
    nibabel.save(pair, patient / "patient101_4d.nii.gz")
    nibabel.save(pair, tmp_path / "pair.nii")
    (patient / "Info.cfg").write_bytes(
        b"\xef\xbb\xbfHeight: 175,0\r\nWeight: 72\r\nED: 1\r\nGroup: HCM\r\n"
    )
    (tmp_path / "cut.nii.gz").write_bytes((patient / "patient101_4d.nii.gz").read_bytes()[:9000])
    out = tmp_path / "out"
    (out / "cut.nii.gz").mkdir(parents=True)
    (out / "cut.nii.gz" / "labels.nii.gz").touch()
    names = ["patient101", "pair.nii", "cut.nii.gz"]
    done = cinebeat("analyze", *(tmp_path / name for name in names), "--out", out, "--pdf")
    assert done.returncode == 3, done.stderr
    acdc, single, cut = (json.loads((out / name / "result.json").read_text()) for name in names)
    two_phases = replace(cine, pixels=pixels, phase_times_ms=None, orientation=None)
    expected = analyse_cine(two_phases, models).result
    assert acdc["lv"]["edv_ml_m2"] == pytest.approx(expected.lv["edv_ml_m2"], abs=0.1)
    assert (acdc["cine"]["ed_phase"], acdc["cine"]["es_phase"], single["lv"]["edv_ml_m2"]) == (
        1,
        0,
        None,
    )
    assert (cut["status"], cut["refusal"]["code"], cut["lv"]["ef_percent"]) == (
        "refused",
        "unreadable_image",
        None,
    )
    assert [path.name for path in (out / "cut.nii.gz").iterdir()] == ["result.json"]
    assert (out / "pair.nii" / "report.pdf").read_bytes().startswith(b"%PDF")
    labels = nibabel.load(out / "pair.nii" / "labels.nii.gz")
    assert (labels.shape, labels.header.get_zooms()) == (pair.shape, pair.header.get_zooms())
    assert dice(np.asarray(labels.dataobj).T[1, ::-1] == LV, analysis.labels[0] == LV) > 0.98


def test_help_the_services_parent_and_the_search_for_studies_do_not_import_torch():
    modules = "worker.cli.main, worker.web.server, worker.service.processes, "
    modules += "worker.service.celery_worker, worker.service.doctor, worker.cli.cohort"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_an_archive_is_imported_audited_and_erased(run, bench, scan, pacs, tmp_path):
    archive = scan.update(PatientName="=cmd|'\x1b[2J", PatientID="P7").write(tmp_path / "archive")
    (archive / "notes.txt").write_text("not an image")
    assert "80 imported, 1 not DICOM images" in run("import", archive).stdout
    bench.process([])
    assert pacs.received == []
    (entry,) = json.loads(run("audit", "list", "--json", "--range", "lv_ef_percent:45:").stdout)
    assert (entry["id"], entry["status"], entry["study_uid"]) == (
        1,
        "analysed",
        scan.images[0].StudyInstanceUID,
    )
    (line,) = csv.DictReader(io.StringIO(run("audit", "list", "--csv", "--patient", "P7").stdout))
    assert (line["patient_name"][:5], line["label"]) == ("'=cmd", entry["label"])
    shown = run("audit", "show", 1).stdout
    assert all(
        text in shown for text in (entry["model"], "the short-axis cine", "RVA:", "received")
    )
    assert "\x1b" not in shown
    assert "8 object(s)" in run("resend", 1).stdout
    assert "PACS" in run("outbox").stdout
    assert "0 studies" in run("reanalyze").stdout
    assert json.loads(run("audit", "stats", "--json").stdout)[0]["studies"] == 1
    assert run("erase", "P7", "--yes").exit_code == 0
    assert run("audit", "verify").exit_code == 0
    bench.sql("UPDATE measurements SET value = 1 WHERE key = 'lv_ef_percent'")
    failed = run("audit", "verify", as_process=True)
    assert (failed.returncode, failed.stdout.split(":")[0]) == (1, "prediction 1")


def test_an_interrupted_import_resumes(bench, scan, tmp_path):
    files = sorted(scan.write(tmp_path / "archive").iterdir())[:10]
    steps = iter(range(4))
    with pytest.raises(StopIteration):
        import_files(bench.site, files, Batch(), "shell", lambda: next(steps))
    counts = import_files(bench.site, files, Batch(), "shell", lambda: None)
    assert counts == {"imported before": 5, "imported": 5}
    assert bench.sql("SELECT count(*) FROM instances") == [(10,)]


def test_users_have_no_default_and_no_short_password(run):
    assert run("users", "list").stdout.split() == ["Name", "Role", "Enabled"]
    add = "users", "add", "r.one", "--role", "reviewer", "--password-stdin"
    assert run(*add, input="short\n").exit_code == 2
    assert run(*add, input="long enough to pass\n").exit_code == 0
    assert run("users", "disable", "r.one").exit_code == 0
    assert run("users", "list").stdout.split()[3:] == ["r.one", "reviewer", "no"]


def test_doctor_says_how_to_mend_each_fault_and_shows_no_password(pacs, tmp_path):
    config = write_config(
        tmp_path / "c.toml",
        data_dir=tmp_path / "data",
        database_url=f"postgresql+psycopg://u:hunter2@127.0.0.1:{free_port()}/d",
        broker_url=f"redis://:hunter2@127.0.0.1:{free_port()}",
        destinations=[
            pacs.destination,
            pacs.destination | {"ae_title": "GONE", "port": free_port()},
        ],
        listener={"min_free_mb": 1},
    )
    done = cinebeat("doctor", "--config", config)
    failed = [line.split(":")[0] for line in done.stdout.splitlines() if not line.startswith("ok")]
    assert (done.returncode, failed) == (
        1,
        ["FAIL database", "FAIL outbox", "FAIL broker", "FAIL destination GONE"],
    )
    assert "Start Redis" in done.stdout
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_asking_for_cuda_where_there_is_none_fails_at_start_up(tmp_path):
    config = write_config(
        tmp_path / "c.toml", data_dir=tmp_path / "data", worker={"device": "cuda"}
    )
    done = cinebeat("work", "--config", config, timeout=120)
    assert (done.returncode, "0 CUDA devices" in done.stderr) == (1, True)


def test_a_resumed_import_reads_again_what_it_could_not_read(bench, scan, tmp_path, monkeypatch):
    files = sorted(scan.write(tmp_path / "archive").iterdir())[:4]
    steps = iter(range(2))

    def failing(_):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch, pytest.raises(StopIteration):  # noqa: PT012
        patch.setattr("worker.ingest.archive.looks_like_dicom", failing)
        import_files(bench.site, files, Batch(), "shell", lambda: next(steps))
    assert import_files(bench.site, files, Batch(), "shell", lambda: None) == {"imported": 4}
