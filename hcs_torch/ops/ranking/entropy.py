"""Whether a selection of features is more concentrated in a few cells than chance would have it."""

import numpy as np
import torch
from torch import Tensor

from hcs_torch.ops.sort import sort

DRAWS = 50_000  # the paper's smallest p, 0.0004, is then known to a quarter of itself


def entropy(counts: Tensor) -> Tensor:
    """Shannon's entropy, in decimal digits, of the ``counts`` along the last axis.

    >>> round(entropy(torch.tensor([4, 1, 0])).item(), 5)
    0.21732
    """
    shares = counts.double() / counts.sum(-1, keepdim=True)
    return torch.xlogy(shares, shares).sum(-1).abs_() / np.log(10)


def entropy_test(counts: Tensor, cells: Tensor, seed: int = 0) -> Tensor:
    """The chance (profiles,) that as many features, drawn without replacement, have an entropy as low.

    ``counts`` is (profiles, cells) and ``cells`` holds each cell's number of features. NaN for fewer than two.
    """
    observed, selected = entropy(counts), counts.sum(1)
    p = torch.full_like(observed, torch.nan)
    for size in selected[selected > 1].unique().tolist():
        draws = np.random.default_rng([seed, size]).multivariate_hypergeometric(cells.tolist(), size, DRAWS, "count")
        null = sort(entropy(torch.from_numpy(draws).to(counts.device)))
        as_low = torch.searchsorted(null, observed + 1e-12, right=True)
        p = ((1 + as_low).double() / (1 + DRAWS)).where(selected == size, p)
    return p
