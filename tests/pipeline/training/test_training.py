import json

import nibabel
import numpy as np
import pytest
import torch

from pipeline.data.acdc import DatasetError, is_validation, patient_folders, read_patient
from pipeline.data.phantom import Phantom
from pipeline.evaluation import metrics
from pipeline.evaluation.evaluate import evaluate
from pipeline.evaluation.patient import score
from pipeline.evaluation.tables import tables
from pipeline.evaluation.whole_set import survey
from pipeline.networks.model_folder import ModelFolder
from pipeline.networks.models import Models
from pipeline.networks.unet import UNet
from pipeline.training import loop
from pipeline.training.examples import LocatorExamples
from pipeline.training.train import ARCHITECTURES, FRAMING, Plan, train

GROUPS = {
    "NOR": {},
    "DCM": {"radius_mm": 32, "contraction": 0.2},
    "HCM": {"wall_mm": 14},
    "MINF": {"contraction": 0.35},
    "RV": {"noise": 12},
}


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """Five phantoms in ACDC's layout. The fifth is in the validation split."""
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


def test_fine_tuning_makes_a_model_that_is_scored_only_on_unseen_patients(labelled, tmp_path):
    plan = Plan(
        steps={"locator": 0, "segmenter": 2, "flow": 2}, start_from=ModelFolder(), device="cpu"
    )
    folder = train(labelled, tmp_path / "model", tmp_path / "checkpoints", plan)
    changed = {
        name for name, digest in folder.hashes.items() if digest != ModelFolder().hashes[name]
    }
    assert changed == {"segmenter.safetensors", "flow.safetensors", "cascade.json"}
    summary = evaluate(
        labelled, tmp_path, Models(folder), disturb=True, whole_set=False, saliency=False
    )
    assert (summary["patients"], summary["provenance"]["model"]) == (1, folder.id)
    assert summary["dice"]["lv_ed"] > 0.9
    assert json.loads((tmp_path / "evaluation.json").read_text()) == summary
    assert (tmp_path / "patients.csv").read_text().splitlines()[1].startswith("patient005,RVA")
    assert (tmp_path / "bland_altman.png").stat().st_size > 10_000
    assert "1 unseen patients" in next(tables(summary))[0]


def test_a_folder_in_another_layout_is_named_as_such(tmp_path):
    with pytest.raises(DatasetError, match=r"Info\.cfg"):
        patient_folders(tmp_path)


def test_metrics_by_hand():
    box = np.zeros((3, 20, 20), bool)
    box[:, 5:15, 5:15] = True
    assert metrics.dice(box, np.roll(box, 2, axis=2)) == pytest.approx(0.8)
    assert metrics.hausdorff_95_mm(box, np.roll(box, 2, axis=2), (10, 1, 1.5)) == 3
    assert metrics.agreement([11, 13], [10, 10])["bias"] == 2
    figures = metrics.classification(["NOR", "NOR", "HCM", "DCM"], ["NOR", None, "HCM", "MINF"])
    assert (figures["accuracy"], figures["confusion"]["NOR"]["withheld"]) == (0.5, 1)


@pytest.fixture(scope="module")
def validation(data):
    return [read_patient(f) for f in patient_folders(data / "acdc") if is_validation(f.name)]


def test_the_shipped_networks_never_saw_the_validation_split(validation):
    assert len(ModelFolder().trained_on) == 79  # two of the 80 have the same images
    assert not {patient.fingerprint for patient in validation} & ModelFolder().trained_on


def test_accuracy_on_the_validation_split_with_the_heart_off_centre(
    validation, models, monkeypatch
):
    monkeypatch.setattr("pipeline.evaluation.patient.phase_choice", lambda *_: {})
    rows = [
        score(patient, models, np.random.default_rng(n)) for n, patient in enumerate(validation)
    ]
    assert (
        np.mean([value for row in rows for key, value in row.items() if key.startswith("dice")])
        >= 0.91
    )
    assert np.mean([abs(row["lv_ef_percent"] - row["expert_lv_ef_percent"]) for row in rows]) <= 3
    assert np.mean([value for row in rows for value in row["warped_lv"]]) >= 0.95
    assert np.mean([row["folded_percent"] for row in rows]) < 0.1


def test_real_hearts_keep_their_values_and_half_hearts_lose_them(validation, models):
    for patient in validation[::3]:
        assert list(survey(patient, models).loses_lv.values()) == [False, True, True], patient.name
