import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import literal_saliency
from pipeline.evaluation import hcm_score
from pipeline.motion.saliency import ed_and_es_maps, level_regions, saliency_maps
from pipeline.motion.supervoxels import supervoxels


@pytest.fixture(scope="module")
def frames(cine):
    return torch.from_numpy(cine.pixels[:, 1:7, 36:92, 32:96].copy())


def test_the_fast_form_equals_the_literal_equations_at_any_phase(frames):
    targets = [3, 0, 6]
    for target, fast in zip(targets, saliency_maps(frames, targets), strict=True):
        literal = literal_saliency.saliency(
            frames.double().numpy(),
            target,
            lambda _, octave, t=target: level_regions(frames[t], octave).numpy(),
        )
        assert fast.numpy() == pytest.approx(literal, rel=0.002)


def test_it_also_resembles_them_with_scikit_images_supervoxels(frames):
    literal = literal_saliency.saliency(frames.double().numpy(), 0)
    assert np.corrcoef(saliency_maps(frames, [0]).flatten(), literal.ravel())[0, 1] > 0.75


def test_what_does_not_move_is_not_salient(frames):
    assert saliency_maps(frames[[0, 0, 0]], [1]).max() == 0


def test_the_ed_map_uses_only_diastole(frames):
    other_systole = frames.clone()
    other_systole[1:3] = frames[5]
    plain, changed = (ed_and_es_maps(images, 0, 3) for images in (frames, other_systole))
    assert torch.equal(plain[0], changed[0])
    assert not torch.equal(plain[1], changed[1])


@given(st.tuples(st.integers(1, 16), st.integers(9, 30), st.integers(9, 30)), st.integers(0, 99))
def test_supervoxels_do_not_cross_a_strong_edge(shape, seed):
    volume = torch.rand(shape, generator=torch.Generator().manual_seed(seed)) * 0.02
    volume[:, :, 5:] += 1
    regions = supervoxels(volume)
    assert regions.shape == shape
    assert not set(regions[:, :, :5].flatten().tolist()) & set(regions[:, :, 5:].flatten().tolist())


def test_nested_validation_does_not_reward_picking_among_noise():
    rng, is_hcm = np.random.default_rng(0), np.arange(40) % 2 == 0
    noise = {str(n): rng.normal(size=(40, 4)) for n in range(5)}
    assert hcm_score.nested(noise, is_hcm)["auc"] < 0.68
    signal = rng.normal(size=(40, 4)) + 2 * is_hcm[:, None]
    assert hcm_score.nested(noise | {"signal": signal}, is_hcm)["auc"] > 0.9
    assert hcm_score.by_distance(signal, is_hcm)["auc"] > 0.9
