"""How evenly reads are spread over a library."""

import torch
from torch import Tensor

from hcs_torch.ops.sort import sort


def gini(counts: Tensor) -> Tensor:
    """The Gini index of ln(count + 1), as MAGeCK gives it, along the last axis. NaN is no guide.

    >>> gini(torch.tensor([[5, 5, 5, 5], [0, 0, 0, 9]])).round(decimals=2).abs()
    tensor([0.0000, 0.7500], dtype=torch.float64)
    """
    rising = sort(counts.double().log1p())
    present = rising.isfinite().sum(-1)
    place = torch.arange(1, rising.shape[-1] + 1, dtype=rising.dtype, device=rising.device)
    return (2 * (rising.nan_to_num_() @ place) / rising.sum(-1) - 1) / present - 1
