"""The public API, as a researcher calls it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest

import cinebeat
from cinebeat._models import models_for
from pipeline.evaluation.metrics import dice
from pipeline.types import Refusal
from tests.support.installation import cinebeat as command
from tests.support.studies import SMALL

DOCS = Path(__file__).parents[2] / "docs" / "python.md"
SPACING = (10, 1.8, 1.8)
BLANK = np.zeros((2, 5, 8, 8))


@pytest.fixture(scope="module")
def study(phantom_scan, tmp_path_factory):
    """Its header holds things that the DICOM libraries warn of."""
    scan = phantom_scan.copy().update(PatientName="ONEWORD")
    return scan.write(tmp_path_factory.mktemp("api") / "study" / "deep").parent


def untimed(document):
    return {key: value for key, value in document.items() if key != "timings_s"}


def test_the_examples_in_the_docs_run_and_find_the_phantom(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("STUDIES/empty").mkdir(parents=True)
    for link in ("STUDY_FOLDER", "STUDIES/phantom"):
        Path(link).symlink_to(study)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)), names)
    result = names["result"]
    assert [(row["path"], row["lv_ef_percent"]) for row in names["rows"]] == [
        ("STUDIES/empty", None),
        ("STUDIES/phantom", pytest.approx(SMALL.ef_percent, abs=4)),
    ]
    assert names["stroke_ml"] == pytest.approx(result.values["lv_sv_ml"], abs=0.2)
    assert names["wall_signal"] < result.pixels[result.labels == cinebeat.LV].mean() / 2
    assert names["from_array"].values["lv_edv_ml_m2"] == pytest.approx(
        result.values["lv_edv_ml_m2"], rel=0.01
    )
    assert result.values["body_surface_m2"] == round((175 * 72 / 3600) ** 0.5, 2)
    assert {path.name for path in tmp_path.iterdir()} == {"STUDY_FOLDER", "STUDIES", "results"}


@pytest.fixture(scope="module")
def called(study):
    """A process of its own that has analysed the study into `api`, beside it."""
    script = Path(__file__).with_name("process_state.py")
    command = [sys.executable, script, study, study.with_name("api")]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_importing_and_calling_are_quiet_and_leave_the_process_as_it_was(called):
    assert (called.returncode, called.stdout, called.stderr) == (0, "", "")


def test_out_gets_what_the_command_writes(study, called, analysis, tmp_path):
    assert command("analyze", study, "--out", tmp_path, "--pdf").returncode == 0
    folders = tmp_path / "study", study.with_name("api")
    theirs, ours = ({path.name for path in folder.iterdir()} for folder in folders)
    assert theirs == ours >= {"report.dcm", "summary.dcm", "report.png", "report.pdf"}
    assert [len(list(folders[0].glob(f"{kind}_*.dcm"))) for kind in ("seg", "saliency")] == [2, 2]
    assert (folders[0] / "report.pdf").read_bytes().startswith(b"%PDF")
    theirs, ours = (json.loads((folder / "result.json").read_text()) for folder in folders)
    assert untimed(theirs) == untimed(ours)
    assert ours["lv"]["ef_percent"] == pytest.approx(analysis.result.lv["ef_percent"], abs=0.2)


def test_an_array_is_left_alone_and_its_labels_lie_on_it(cine, tmp_path):
    apex_first = np.ascontiguousarray(cine.pixels[:, ::-1])
    before = apex_first.copy()
    result = cinebeat.analyze(
        apex_first,
        spacing_mm=SPACING,
        phase_times_ms=cine.phase_times_ms,
        heart_rate_bpm=60,
        out=tmp_path,
    )
    assert np.array_equal(apex_first, before)
    assert np.array_equal(result.pixels, before)
    assert not np.shares_memory(result.pixels, apex_first)
    assert result.labels.flags.c_contiguous
    assert dice(result.labels[0] == cinebeat.LV, SMALL.labels(0)[::-1] == cinebeat.LV) > 0.9
    assert (result.ed_phase, result.es_phase, result.spacing_mm) == (0, SMALL.es_phase, SPACING)
    values = result.values
    assert values["lv_output_l_min"] == pytest.approx(0.06 * values["lv_sv_ml"], abs=0.01)
    assert values["lv_radial_peak_ms"] > 0
    assert values["lv_edv_ml_m2"] is None
    assert result.curves["segment_radius_mm"].shape == (6, SMALL.phases)
    assert result.segments["thickness_mm"].shape == (16,)
    assert json.loads((tmp_path / "result.json").read_text()) == result.to_dict()
    written = nibabel.load(tmp_path / "labels.nii.gz")
    assert np.array_equal(np.asarray(written.dataobj).T, result.labels)
    assert written.header.get_zooms()[:3] == pytest.approx(SPACING[::-1])


def test_a_given_weight_overrides_the_files_and_must_be_plausible(study, monkeypatch):
    def refuse(exam, *_):
        raise Refusal("seen", f"{exam.subject.height_cm:g} cm, {exam.subject.weight_kg:g} kg")

    monkeypatch.setattr("worker.steps.analyse_exam", refuse)
    assert cinebeat.analyze(study, weight_kg=100).refusal.message == "175 cm, 100 kg"
    with pytest.raises(ValueError, match=r"1\.75 cm with 72 kg"):
        cinebeat.analyze(study, height_cm=1.75)


def test_a_refusal_is_a_result_without_images():
    result = cinebeat.analyze(BLANK[:, :3], spacing_mm=SPACING)
    assert (result.status, result.refusal.code) == ("refused", "too_few_slices")
    assert set(result.values.values()) == {None}
    assert "too_few_slices" in repr(result)
    with pytest.raises(ValueError, match="refused, too_few_slices"):
        _ = result.labels


@pytest.mark.parametrize(
    ("source", "options", "error", "words"),
    [
        ("no such folder", {}, FileNotFoundError, "no such folder"),
        ("", {}, FileNotFoundError, "No such file"),
        (["a.dcm", "b.dcm"], {}, TypeError, "one path"),
        (None, {}, TypeError, "NoneType"),
        (".", {"spacing_mm": SPACING}, TypeError, "for an array"),
        (".", {"pdf": True}, TypeError, "needs out"),
        (".", {"out": "."}, ValueError, "over the input"),
        ("labels.nii.gz", {"out": "."}, ValueError, "over the input"),
        (".", {"height_cm": "175"}, TypeError, "height_cm"),
        (".", {"weight_kg": float("nan")}, ValueError, "weight_kg"),
        (".", {"config": "missing.toml"}, ValueError, "missing.toml"),
        (BLANK, {}, TypeError, "needs spacing_mm"),
        (BLANK[0], {"spacing_mm": SPACING}, ValueError, r"\(5, 8, 8\)"),
        (BLANK + 1j, {"spacing_mm": SPACING}, TypeError, "complex"),
        (BLANK + np.nan, {"spacing_mm": SPACING}, ValueError, "NaN"),
        (BLANK, {"spacing_mm": (1.8, 1.8)}, ValueError, "3 numbers"),
        (BLANK, {"spacing_mm": (-10, 1.8, 1.8)}, ValueError, "positive"),
        (BLANK, {"spacing_mm": SPACING, "phase_times_ms": [0]}, ValueError, "each phase"),
        (BLANK, {"spacing_mm": SPACING, "phase_times_ms": [9, 0]}, ValueError, "increase"),
        (BLANK, {"spacing_mm": SPACING, "phase_times_ms": [0, 0.4]}, ValueError, "milliseconds"),
        (BLANK, {"spacing_mm": SPACING, "heart_rate_bpm": 923}, ValueError, "20 to 250"),
    ],
)
def test_a_wrong_argument_is_named(source, options, error, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("labels.nii.gz").touch()
    with pytest.raises(error, match=words):
        cinebeat.analyze(source, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["labels.nii.gz"]


def test_the_models_are_loaded_once():
    first, second = (models_for(None, device="auto", float32=False) for _ in range(2))
    assert first is second


def test_importing_loads_no_heavy_library():
    code = "import sys, cinebeat; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "scipy", "pydicom", "pydantic", "sqlalchemy"} & set(loaded)
