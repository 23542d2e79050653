import numpy as np
import pytest

from pipeline.data.phantom import Phantom
from pipeline.geometry.volumes import areas
from pipeline.short_axis.anatomy import remove_strays, settle_apex
from pipeline.types import LV, MYOCARDIUM, RV


@pytest.fixture
def beating():
    phantom = Phantom(size=96, pixel_mm=2)
    return np.stack([phantom.labels(phase) for phase in range(phantom.phases)])


def test_islands_are_removed(beating):
    remove_strays(beating)
    assert (beating == LV).sum() > 40_000
    clean = beating.copy()
    beating[3, 4, :3, :3], beating[5, 2, -4:, :4], beating[7, 7, :2, -2:] = LV, RV, MYOCARDIUM
    remove_strays(beating)
    assert np.array_equal(beating, clean)


def test_an_unsure_blob_past_the_apex_is_cleared_and_a_clear_one_is_kept(beating):
    beating[:, 9] = beating[:, 4]
    doubt = np.zeros(beating.shape[:2], np.float32)
    doubt[::2, 9] = 0.3
    settle_apex(beating, doubt)
    assert (areas(beating, LV)[:4, 9] > 0).tolist() == [False, True, False, True]
