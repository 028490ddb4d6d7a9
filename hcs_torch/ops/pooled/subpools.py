"""Signs of a sub-pool: a step along the library, and a part that scatters as the rest does."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.pooled.clusters import HIT_SDS
from hcs_torch.ops.segments import Segments, take
from hcs_torch.ops.sort import median, robust_sd

SHORTEST = 200  # guides of a sub-pool
CLIP = 3.0  # sd, beyond which a guide counts by the logarithm of its distance
SURE_STEP = 8.0  # standard errors. The guides of a gene move together, so chance alone reaches 5
STRETCHES = (1, 2, 4, 8, 16)  # times the shortest sub-pool: in the midst of a long library, these make no sure step
MOST_STEPS = 24
UNLIKE = 3.0  # standard errors by which two parts' scatter must differ
COUNTING_DOUBT = 0.25  # the share of the variance of counting that its formula may be off by, at a few reads


def steps(values: Tensor) -> list[int]:
    """Where the level of any row of ``values`` (samples, guides) changes, by binary segmentation. NaN counts as 0.

    >>> noise = torch.randn(1, 1000, generator=torch.Generator().manual_seed(0))
    >>> steps(noise + 6 * (torch.arange(1000) >= 700))
    [700]
    """
    values = values - median(values)[:, None]
    scale = (robust_sd(values.diff()) / 2**0.5).clamp_(min=1e-3)[:, None]

    sums = torch.nn.functional.pad((values / scale).div_(CLIP).nan_to_num_().asinh_().mul_(CLIP).cumsum(1), (1, 0))
    found: list[int] = []
    waiting = [(0, values.shape[1])]
    while waiting and len(found) < MOST_STEPS:
        start, stop = waiting.pop(0)
        if cut := _best_cut(sums[:, start : stop + 1]) or _edge_of_stretch(sums[:, start : stop + 1]):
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


def _edge_of_stretch(sums: Tensor) -> int | None:
    """An end of the short stretch that departs most from the level around it, if that is twice as sure as a step."""
    count, best, around = sums.shape[1] - 1, 2 * SURE_STEP, None
    for length in (SHORTEST * times for times in STRETCHES if 4 * SHORTEST * times <= count):
        excess = sums[:, length:] - sums[:, :-length] - (sums[:, -1:] - sums[:, :1]) * (length / count)
        size, start = excess.abs_().amax(0).max(0)
        if (z := float(size) / length**0.5) > best:
            best, around = z, slice(max(int(start) - 2 * length, 0), int(start) + length + 1)
    cut = around and _best_cut(sums[:, around])
    return around.start + cut if around and cut else None


class Scatter(NamedTuple):
    """How the guides of a part of the library scatter about its level."""

    centre: Tensor  # of its genes, as is their sd
    spread: Tensor
    hits: Tensor  # the means of the genes that stand out, with all their guides on one side
    variances: Tensor  # (2, genes) between and within the other genes, beyond that of counting; NaN for the hits
    counting: Tensor  # (2,) what counting adds to those

    def surely_beyond(self, other: "Scatter") -> bool:
        """Whether the step from the ``other`` part is sure even if each gene's guides count as one."""
        squared_error = sum(part.spread.square() / part.variances.shape[1] for part in (self, other))
        return bool(self.centre - other.centre > SURE_STEP * squared_error**0.5)


def scatter_of(logs: Tensor, base: Tensor, direction: Tensor, gene: Tensor) -> Scatter:
    """Of the ratios of log counts (samples, guides) to their ``base`` (guides,), along a ``direction`` (samples,)."""
    genes, direction = Segments.of(gene), direction.to(logs.dtype)
    values = (direction @ (logs - base))[None]
    counting = (direction.square() @ (-logs).exp() + direction.sum().square() * (-base).exp())[None]
    sizes, means, counting = genes.sum(values.isfinite()), genes.mean(values), genes.mean(counting)
    centre, spread = median(means), robust_sd(means)
    within = genes.sum((values - take(means, gene)).square_().nan_to_num_()) / (sizes - 1)
    outlying = (means - centre).abs() > HIT_SDS * spread
    agreed = genes.sum((values - centre).sign_().nan_to_num_()).abs() == sizes
    counting = torch.cat([counting / sizes, counting]).masked_fill_(outlying, torch.nan)
    variances = torch.cat([(means - centre).square_(), within]) - counting
    return Scatter(centre, spread, means[outlying & agreed], variances, counting.nanmean(1))


def scatter_alike(one: Scatter, other: Scatter) -> bool:
    """Whether chance explains how two parts' variances differ, both between their genes and within them (Welch)."""
    means, squared_errors = [], []
    for variances in (one.variances, other.variances):
        means.append(variances.nanmean(1))
        squared_errors.append((variances - means[-1][:, None]).square_().nanmean(1) / variances.isfinite().sum(1))
    difference = (means[0] - means[1]).abs_() - COUNTING_DOUBT * (one.counting - other.counting).abs_()
    return not bool((difference > UNLIKE * (squared_errors[0] + squared_errors[1]).sqrt_()).any())
