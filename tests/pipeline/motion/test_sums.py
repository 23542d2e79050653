import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline.motion.sums import sums_by


@given(st.integers(0, 2**32), st.integers(-8, 8))
def test_sums_are_right_and_the_same_in_any_order(seed, exponent):
    random = torch.Generator().manual_seed(seed)
    values = torch.randn(2, 5000, generator=random) * 10.0**exponent
    owners = torch.randint(7, (5000,), generator=random)
    order = torch.randperm(5000, generator=random)
    sums = sums_by(owners, values, 8)
    assert torch.equal(sums, sums_by(owners[order], values[:, order], 8))
    exact = torch.stack([values.double()[:, owners == owner].sum(1) for owner in range(8)], 1)
    assert torch.allclose(sums.double(), exact, rtol=1e-5, atol=1e-4 * 10.0**exponent)
