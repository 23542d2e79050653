import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.short_axis.phases import ed_and_es

# Full from phase 18 to phase 1, with its very largest volume at 18; empty from 7 to 9.
CYCLE = np.r_[150, 150, 135, 110, 85, 68, 60, 58, 58, 58, 66, 90, 115, 125, 128, 132, 142, 149, 151]
CYCLE = np.r_[CYCLE, 150.0]


@given(st.integers(0, 19), st.floats(0.2, 5))
def test_each_phase_is_the_last_of_its_plateau_wherever_the_cycle_starts(roll, scale):
    assert ed_and_es(np.roll(CYCLE, roll) * scale) == ((1 + roll) % 20, (9 + roll) % 20)


def test_of_two_phases_the_larger_is_ed_however_little_they_differ():
    assert ed_and_es(np.array([299.0, 300.0])) == (1, 0)


@given(st.lists(st.floats(0, 900), min_size=2, max_size=60))
def test_any_curve_gives_two_of_its_phases(volumes):
    assert all(0 <= phase < len(volumes) for phase in ed_and_es(np.array(volumes)))
