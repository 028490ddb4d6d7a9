"""Finding the steps in a library at which one sub-pool ends and another, of another depth, begins."""

import itertools

import torch
from torch import Tensor

from hcs_torch.ops.sort import median, robust_sd

SHORTEST = 200  # guides of a sub-pool
CLIP = 3.0  # sd, beyond which a guide counts by the logarithm of its distance
SURE_STEP = 8.0  # standard errors. The guides of a gene move together, so chance alone reaches 5
MOST_STEPS = 24


def steps(values: Tensor) -> list[int]:
    """Where the level of any row of ``values`` (samples, guides) changes, by binary segmentation. NaN counts as 0.

    >>> noise = torch.randn(1, 1000, generator=torch.Generator().manual_seed(0))
    >>> steps(noise + 6 * (torch.arange(1000) >= 700))
    [700]
    """
    values = values - median(values)[:, None]
    scale = (robust_sd(values.diff()) / 2**0.5).clamp_(min=1e-3)[:, None]

    sums = torch.nn.functional.pad((values / scale).div_(CLIP).nan_to_num_().asinh_().mul_(CLIP).cumsum(1), (1, 0))
    found, waiting = [], [(0, values.shape[1])]
    while waiting and len(found) < MOST_STEPS:
        start, stop = waiting.pop(0)
        if (cut := _best_cut(sums[:, start : stop + 1])) is not None:
            found.append(start + cut)
            waiting += itertools.pairwise((start, start + cut, stop))
    return sorted(found)


def _best_cut(sums: Tensor) -> int | None:
    """The place with the largest CUSUM statistic, given the running ``sums`` (samples, n + 1), if it is a sure step."""
    count = sums.shape[1] - 1
    if count < SHORTEST:
        return None
    before = torch.arange(1, count, dtype=sums.dtype, device=sums.device)
    excess = sums[:, 1:-1] - sums[:, :1] - (sums[:, -1:] - sums[:, :1]) * (before / count)
    z, place = (excess.abs_().amax(0) * (before * (count - before) / count).rsqrt_()).max(0)
    return int(place) + 1 if float(z) > SURE_STEP else None
