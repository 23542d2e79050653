"""`cinebeat analyze` over many studies. Its forked processes inherit the stand-ins."""

import csv
import gc
import os
import shutil
import signal
from collections import Counter
from pathlib import Path

import nibabel
import numpy as np
import pytest
from typer.testing import CliRunner

from pipeline.networks.model_folder import MANIFEST, SHIPPED
from pipeline.types import Refusal
from tests.support import stand_ins
from worker import steps
from worker.audit import search
from worker.cli import cohort
from worker.cli.main import app
from worker.report.spreadsheet import COLUMNS


@pytest.fixture
def analyze(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("worker.cohort.run.load_models", lambda *_, **__: stand_ins.model("m"))
    on_term = signal.getsignal(signal.SIGTERM)
    words = ["analyze", "--out", "out", "--jobs", "2"]
    yield lambda *more: CliRunner().invoke(app, [*words, *more], catch_exceptions=False)
    signal.signal(signal.SIGTERM, on_term)
    gc.unfreeze()


@pytest.fixture
def measured(analyze, monkeypatch):
    """Gives the first pixel and the height of each exam analysed since it was last called.

    A first pixel of 251 is a bug, 252 is a process killed, and any other in a NIfTI file a refusal.
    """
    log, analysis = Path("log"), steps.analyse_exam

    def logged(exam, *others):
        mark = int(exam.short_axis.pixels.flat[0])
        with log.open("a") as file:
            file.write(f"{mark}/{exam.subject.height_cm}\n")
        if exam.short_axis.orientation is not None:
            return analysis(exam, *others)
        if mark == 252:
            os.kill(os.getpid(), signal.SIGKILL)
        raise ZeroDivisionError("a bug") if mark == 251 else Refusal("no_heart", f"Mark {mark}.")

    def since():
        lines = log.read_text().split()
        log.write_text("")
        return sorted(lines)

    log.touch()
    monkeypatch.setattr(steps, "analyse_exam", logged)
    return since


def put(name, mark):
    voxels = np.random.default_rng(0).integers(0, 255, (16, 16, 6, 2), np.uint8)
    voxels[0, 0, 0, 0] = mark
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([2, 2, 10, 1])), name)


def table():
    with Path("out/results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_each_study_has_its_row_whatever_becomes_of_the_others(analyze, measured, tiny):
    tiny.update(PatientID="=1+1").write(Path("lab/a/dicom"))
    tiny.copy(slice(5)).as_study(PatientID="B").write(Path("lab/b/dicom"))
    for name, mark in (("c", 252), ("d", 251), ("e", 7)):
        put(f"lab/{name}.nii", mark)
    assert analyze("lab").exit_code == 1
    a, b, killed, bug, refused = rows = table()
    assert tuple(a) == COLUMNS
    assert set(COLUMNS) <= set(search.COLUMNS)
    assert [row["status"] for row in rows] == [*["analysed"] * 2, *["failed"] * 2, "refused"]
    assert (a["path"], a["patient_id"], a["lv_ef_percent"]) == ("lab/a/dicom", "'=1+1", "56.0")
    assert (a["study_uid"], a["flags"]) == (tiny.images[0].StudyInstanceUID, "doubt")
    assert (b["patient_id"], b["lv_ef_percent"]) == ("B", "55.0")
    assert Path("out", b["folder"], "report.dcm").exists()
    assert ("killed" in killed["error"], bug["error"]) == (True, "a bug")
    assert (refused["refusal_code"], refused["lv_ef_percent"]) == ("no_heart", "")
    measured()
    analyze("lab")
    assert (measured(), table()) == (["251/None", "252/None"], rows)


def test_an_interrupted_run_of_200_studies_resumes_without_repeating_any(
    analyze, measured, monkeypatch
):
    for mark in range(200):
        put(f"lab/{mark:03}.nii", mark)

    def interrupt(place, *_):
        if place == "[70/200] ":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(cohort, "_say", interrupt)
        assert "130 pending" in analyze("lab").stdout
    assert Counter(row["status"] for row in table()) == {"refused": 70, "pending": 130}
    done = {f"{mark}/None" for mark, row in enumerate(table()) if row["status"] == "refused"}
    measured()
    assert analyze("lab").exit_code == 3
    assert not done & set(measured())
    assert [row["refusal_message"] for row in table()] == [f"Mark {n}." for n in range(200)]


def test_only_what_would_give_the_same_result_is_skipped(analyze, measured, monkeypatch):
    def again(*options):
        assert analyze("lab", *options).exit_code == 3
        return measured()

    put("lab/a.nii", 1)
    put("lab/b.nii", 2)
    assert again() == ["1/None", "2/None"]
    Path("lab/a.nii").touch()
    assert again() == []
    before = Path("lab/b.nii").stat()
    put("lab/b.nii", 3)
    os.utime("lab/b.nii", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert again() == ["3/None"]
    Path("sizes.csv").write_text("Visit 1\nID;Height;Weight\n\na;175,5;70\n")
    assert again("--body-sizes", "sizes.csv") == ["1/175.5"]
    assert again() == ["1/None"]
    Path("out/lab/b.nii/result.json").write_text("{")
    assert again() == ["3/None"]
    monkeypatch.setenv("CINEBEAT_REPORT__SEG_EVERY_PHASE", "true")
    assert len(again()) == 2
    with (shutil.copytree(SHIPPED, Path("other")) / MANIFEST).open("a") as manifest:
        manifest.write("\n")
    monkeypatch.setenv("CINEBEAT_MODEL_DIR", "other")
    assert len(again()) == 2


def test_a_failure_leaves_no_earlier_result_to_pass_for_its_own(analyze, measured):
    for mark in (1, 251):
        put("a.nii", mark)
        analyze("a.nii")
        assert Path("out/a.nii/result.json").exists() == (mark == 1)


def test_bad_usage_is_refused_before_anything_is_written(analyze):
    put("out/study/study_4d.nii", 1)
    Path("sizes.csv").write_text("id,height\nstudy,tall\n")
    assert analyze("out/study").exit_code == 2
    put("a.nii", 1)
    assert analyze("a.nii", "--body-sizes", "sizes.csv").exit_code == 2
    assert [path.name for path in Path("out").rglob("*")] == ["study", "study_4d.nii"]
