import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import torch

from pipeline.analyse import analyse
from pipeline.data.acdc import DatasetError, patient_folders, read_patient
from pipeline.data.phantom import Phantom
from pipeline.evaluation.evaluate import Extras, evaluate
from pipeline.evaluation.tables import tables
from pipeline.networks.model_folder import ModelFolder
from pipeline.networks.models import Models
from pipeline.networks.unet import UNet
from pipeline.training import loop
from pipeline.training.architectures import ARCHITECTURES, FRAMING
from pipeline.training.examples import LocatorExamples
from pipeline.training.train import Plan, assign_folds, train
from tests.support.studies import SMALL

GROUPS = {
    "NOR": {},
    "DCM": {"radius_mm": 32, "contraction": 0.2},
    "HCM": {"wall_mm": 14},
    "MINF": {"contraction": 0.35},
    "RV": {"noise": 12},
}


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """Five phantoms in ACDC's layout. Each falls into a fold of its own."""
    root = tmp_path_factory.mktemp("labelled")
    for number, (group, shape) in enumerate(GROUPS.items(), 1):
        phantom = Phantom(phases=4, size=128, pixel_mm=1.8, seed=number, **shape)
        folder, pixels = root / f"patient{number:03}", phantom.cine().pixels
        folder.mkdir()
        arrays = {"4d": pixels, "frame01": pixels[0], "frame03": pixels[2]}
        arrays |= {"frame01_gt": phantom.labels(0), "frame03_gt": phantom.labels(2)}
        for suffix, array in arrays.items():
            image = nibabel.Nifti1Image(array.T, np.diag([1.8, 1.8, 10, 1]))
            nibabel.save(image, folder / f"{folder.name}_{suffix}.nii.gz")
        (folder / "Info.cfg").write_text(f"ED: 1\nES: 3\nGroup: {group}\nHeight: 170\nWeight: 70\n")
    return root


def test_an_interrupted_run_resumes_to_the_same_weights_and_learns(labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_STEPS", 4)
    examples = LocatorExamples([read_patient(labelled / "patient001")], FRAMING, 3)
    losses = []

    def fit(name, stop_at=None, run="one"):
        def on_step(step, loss):
            losses.append(loss)
            if step == stop_at:
                raise KeyboardInterrupt

        torch.manual_seed(0)
        network = UNet(ARCHITECTURES["locator"])
        loop.fit(
            network,
            examples,
            steps=12,
            seed=0,
            rate=5,
            run=run,
            checkpoint=tmp_path / name,
            on_step=on_step,
        )
        return network.state_dict()

    straight = fit("straight")
    assert losses[-1] < 0.9 * losses[0]
    with pytest.raises(KeyboardInterrupt):
        fit("resumed", stop_at=6)
    resumed = fit("resumed")
    assert all(torch.equal(straight[name], resumed[name]) for name in straight)
    with pytest.raises(loop.CheckpointError):
        fit("resumed", run="other data")


def test_fine_tuning_scores_each_patient_with_the_fold_that_never_saw_them(labelled, tmp_path):
    shipped = ModelFolder()
    plan = Plan(steps={"locator": 0, "segmenter": 2, "flow": 0}, start_from=shipped, device="cpu")
    folder = train(labelled, tmp_path / "model", tmp_path / "checkpoints", plan)
    changed = {name for name, digest in folder.hashes.items() if digest != shipped.hashes[name]}
    assert {name.split(".")[-2] for name in changed} - {"calibration"} == {"segmenter", "cascade"}
    summary = evaluate(labelled, tmp_path, Models(folder), Extras(disturb=True))
    assert (summary["patients"], summary["provenance"]["model"]) == (5, folder.id)
    assert summary["dice"]["lv_ed"] > 0.9
    assert json.loads((tmp_path / "evaluation.json").read_text()) == summary
    rows = (tmp_path / "patients.csv").read_text().splitlines()
    assert (rows[1][:16], rows[5][:16]) == ("patient001,NOR,1", "patient005,RVA,0")
    assert (
        read_patient(labelled / "patient005").fingerprint
        in folder.trained_on[1] - folder.trained_on[0]
    )
    assert (tmp_path / "bland_altman.png").stat().st_size > 10_000
    assert "5 unseen patients" in next(tables(summary))[0]


@pytest.fixture(scope="module")
def released_model(release):
    return ModelFolder(release / "pipeline" / "weights")


def test_a_model_of_format_1_measures_without_intervals(released_model, exam):
    result = analyse(exam, Models(released_model, device="cpu")).result
    assert result.lv["ef_percent"] == pytest.approx(SMALL.ef_percent, abs=5)
    assert (result.diagnosis.label, result.intervals) == ("NOR", {})
    assert [flag.code for flag in result.flags] == ["no_intervals"]


def test_a_model_of_format_1_can_be_fine_tuned(released_model, labelled, exam, tmp_path):
    steps = {"locator": 0, "segmenter": 1, "flow": 1}
    plan = Plan(steps=steps, start_from=released_model, keep_cascade=True, device="cpu")
    folder = train(labelled, tmp_path / "model", tmp_path / "checkpoints", plan)
    assert all(released_model.trained_on[0] < seen for seen in folder.trained_on)
    found = analyse(exam, Models(folder, device="cpu")).result
    assert found.lv["ef_percent"] == pytest.approx(SMALL.ef_percent, abs=5)


def test_a_patient_stays_in_the_fold_that_has_not_seen_them(labelled):
    patient = read_patient(labelled / "patient001")
    seen = [set() if fold == 3 else {patient.fingerprint} for fold in range(5)]
    assert assign_folds([patient], seen) == {patient.fingerprint: 3}
    twin = replace(patient, folder=labelled / "patient002")
    assert assign_folds([patient, twin], [set()] * 5) == {patient.fingerprint: 1}


def test_a_folder_in_another_layout_is_named_as_such(tmp_path):
    with pytest.raises(DatasetError, match=r"Info\.cfg"):
        patient_folders(tmp_path)
