import numpy as np
import pytest

from pipeline.geometry.diameters import diameter_mm
from pipeline.geometry.wall import Compass, trace_wall
from pipeline.measurements import SEGMENT_NAMES
from pipeline.types import LV, MYOCARDIUM

ROWS, COLUMNS = np.mgrid[-50:50, -50:50] + 0.5


def wall_of(*slices):
    """The septum is on the left, and the anterior wall at the top."""
    labels = np.stack([np.where(inner, LV, MYOCARDIUM * outer) for inner, outer in slices])
    return trace_wall(labels.astype(np.uint8), (1, 1), Compass(toward_rv=np.pi, clockwise=True))


def test_the_diameter_runs_from_the_septum_at_the_end_of_the_basal_third():
    ovals = [np.hypot(COLUMNS / half, ROWS / 30) for half in (27, 25, 22, 20, 15, 10)]
    wall = wall_of(*((oval < 1, oval < 1.3) for oval in ovals))
    assert diameter_mm(wall) == pytest.approx(50, abs=1)


def test_the_thickest_wall_is_placed_in_its_segment():
    radius = np.hypot(ROWS, COLUMNS)
    slices = [(radius < 20, radius < 28)] * 6
    slices[3] = radius < 20, radius < np.where(radius / 1.1 < ROWS, 36, 28)
    assert SEGMENT_NAMES[wall_of(*slices).thickest()[1]] == "mid inferior"
