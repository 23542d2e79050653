import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.short_axis.phases import ed_and_es, is_closed, rv_ed_and_es
from pipeline.types import Cine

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


def timed(phases, cycle_ms):
    return Cine(
        pixels=np.zeros((phases, 5, 1, 1)),
        spacing_mm=(1, 1),
        slice_positions_mm=np.arange(5.0),
        phase_times_ms=np.arange(phases) * 40.0,
        cycle_ms=cycle_ms,
    )


@given(st.integers(0, 19))
def test_a_whole_beat_is_closed_wherever_it_starts(roll):
    assert is_closed(timed(20, 800), np.roll(CYCLE, roll))


def test_a_beat_that_is_cut_short_is_open_by_its_headers_or_by_its_volumes():
    assert not is_closed(timed(18, 800), CYCLE[:18])
    assert not is_closed(timed(16, None), CYCLE[:16])


def test_an_open_cycle_does_not_wrap_around():
    assert ed_and_es(np.r_[150.0, CYCLE[2:13]], closed=False) == (0, 8)


def test_the_rv_has_its_own_phases_only_where_that_matters():
    assert rv_ed_and_es(np.roll(CYCLE, -1), (0, 8), closed=True) == (0, 8)
    ed, es = rv_ed_and_es(np.roll(CYCLE, 6), (1, 9), closed=True)
    assert (ed in (4, 5, 6, 7), es) == (True, 14)
