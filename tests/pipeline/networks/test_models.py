import shutil
from dataclasses import replace

import pytest
import torch

from pipeline.geometry.labels import frame_labels
from pipeline.geometry.view import resample
from pipeline.networks.model_folder import SHIPPED, ModelError, ModelFolder
from pipeline.networks.models import Models, Network, load_unet
from pipeline.short_axis.segment import Pass, segment
from tests.support.studies import SMALL, analyse_cine


def test_fusing_changes_no_output():
    unet, images = load_unet(ModelFolder(), "segmenter").eval(), torch.randn(2, 3, 96, 112)
    with torch.inference_mode():
        before = unet(images)
    assert torch.allclose(
        Network(unet, torch.device("cpu"), torch.float32)(images), before, atol=0.01
    )


def test_altered_weights_are_not_loaded(tmp_path):
    folder = shutil.copytree(SHIPPED, tmp_path / "model")
    with (folder / "fold0.flow.safetensors").open("r+b") as file:
        file.seek(-1, 2)
        file.write(b"\x07")
    with pytest.raises(ModelError, match="does not match its hash"):
        Models(ModelFolder(folder))


def test_running_out_of_memory_retries_with_smaller_batches():
    network = Network(load_unet(ModelFolder(), "flow"), torch.device("cpu"), torch.float32)
    images = torch.randn(9, 2, 32, 32)
    expected = network(images)

    def holds_two(_, inputs):
        if len(inputs[0]) > 2:
            raise torch.OutOfMemoryError

    network.unet.register_forward_pre_hook(holds_two)
    assert torch.allclose(network(images), expected, atol=1e-4)


def test_bfloat16_gives_the_same_ejection_fraction(cine, analysis):
    halved = Models(device="cpu", float32=True)
    unets = (load_unet(ModelFolder(), "segmenter", fold) for fold in range(len(halved.segmenters)))
    halved.segmenters = [Network(unet, halved.device, torch.bfloat16) for unet in unets]
    pair = replace(
        cine, pixels=cine.pixels[[analysis.ed_phase, analysis.es_phase]], phase_times_ms=None
    )
    found = analyse_cine(pair, halved).result.values["lv_ef_percent"]
    assert found == pytest.approx(analysis.result.values["lv_ef_percent"], abs=0.5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_cuda_agrees_with_the_cpu(cine, analysis):
    found = analyse_cine(cine, Models(device="cuda"))
    assert (found.labels != analysis.labels).sum() < 0.005 * (analysis.labels > 0).sum()
    assert found.result.values["lv_ef_percent"] == pytest.approx(
        analysis.result.values["lv_ef_percent"], abs=0.5
    )


def test_a_mirrored_pass_gives_the_same_labels_and_side(cine, models):
    view = frame_labels(SMALL.labels(0)[None], cine.spacing_mm, models.framing)
    images = resample(torch.from_numpy(cine.pixels[:1]), cine.spacing_mm, view)
    with torch.inference_mode():
        (plain, _), (mirrored, _) = (
            segment(images, view, cine, [Pass(models.segmenters[0], m, m)]) for m in (False, True)
        )
    assert (plain != mirrored)[:, 2:8].sum() < 0.12 * (plain[:, 2:8] > 0).sum()


def test_the_shipped_files_are_small():
    assert all(file.stat().st_size < 10_000_000 for file in SHIPPED.iterdir())
