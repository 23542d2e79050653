"""Sums that come out the same in whatever order a device adds their terms."""

import torch
from torch import Tensor

BITS = 62


def sums_by(owners: Tensor, values: Tensor, count: int) -> Tensor:
    """`[..., count]`: each owner's sum of `[..., term]`.

    CUDA adds in no fixed order, and floats would then round differently from run to run, which a
    replay would show. So the terms are added as integers.
    """
    peak = values.abs().amax(-1, keepdim=True).clamp(min=1e-12)
    scale = 2.0 ** (BITS - values.shape[-1].bit_length()) / peak
    terms = (values * scale).to(torch.int64)
    return (
        terms.new_zeros(*values.shape[:-1], count).scatter_add_(-1, owners.expand_as(terms), terms)
        / scale
    )
