"""Normal scores of expression profiles, the genes that mark each group, and correlations between profiles.

Scores are small whole numbers, so their sums are exact: the same in any order of the samples, and on every device.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.blocks import budget, in_blocks, split
from hcs_torch.ops.ranking.ranks import BYTES_PER_VALUE, doubled_ranks
from hcs_torch.ops.signatures.extract import descending_order
from hcs_torch.ops.sort import mad, median

STEPS_PER_SD = 2048
# Of some group's samples, in which a marker is above the lowest value. The score of a zero count follows a library's
# depth and hardly varies otherwise, so genes that are nearly always zero would lead wherever groups differ in depth.
LEAST_DETECTED = 0.3
SPREAD_FLOOR = 0.5  # of the genes' median SD, added to each one's as in SAM, so that raised genes are raised by much
LEVEL_BINS, BIN_GENES = 40, 25  # genes of like level share a bin; there are at most so many, of at least so many genes
MEDIAN_ERROR = 1.86  # the standard error of the median of n normal values, in MADs over the root of n
# The r above which profiles are mostly the genes' abundance. Below it they are effects, such as ratios to a control:
# a gene's level is then its effect, and a control has only noise.
COMMON_PROFILE = 0.5
BIAS_PENALTY = 3  # times its bin's bias, as single genes have more of it than the median one


class Markers(NamedTuple):
    """The genes that best tell the groups apart, the best first, in each of several fits."""

    genes: Tensor  # (fits, markers) that differ in either direction, which classify best
    raised: Tensor  # (fits, markers) that are high in a group, which a sample of no known group lacks
    means: Tensor  # (fits, groups, markers) of the raised genes; NaN for a group that the fit lacks


def normal_scores(values: Tensor) -> Tensor:
    """Each sample's mid-ranks as normal quantiles (samples, genes), in 16-bit steps of an SD; 0 for NaN.

    >>> normal_scores(torch.tensor([[5.0, 1.0, torch.nan, 30.0]]).double()).tolist()
    [[0, -1981, 0, 1981]]
    """
    scores = values.new_empty(values.shape, dtype=torch.int16)
    doubled = torch.arange(2 * values.shape[1] + 1, dtype=torch.float64, device=values.device)

    def score(block: slice) -> None:
        ranks = doubled_ranks(values[block])
        seen = (ranks > 0).sum(1, keepdim=True)
        seen = seen[:1] if bool((seen == seen[0]).all()) else seen  # one table of quantiles then serves all
        quantiles = torch.special.ndtri((doubled - 1) / (2 * seen)).mul_(-STEPS_PER_SD).nan_to_num_(0, 0, 0)
        scores[block] = quantiles.round_().short().expand(len(ranks), -1).gather(1, ranks.long())

    in_blocks(score, len(values), 4 * values.shape[1] * BYTES_PER_VALUE, values.device, "Ranking")
    return scores


def select_markers(scores: Tensor, belongs: Tensor, count: int, raised_count: int) -> Markers:
    """The ``count`` best genes of ``scores`` (samples, genes), where ``belongs`` (fits, samples, groups) has weights.

    Each group orders the genes by how far its mean is from the other samples', in pooled SDs. The groups take turns.

    >>> scores = torch.tensor([[0, 9, 1], [1, 8, 0], [0, 0, 9], [1, 1, 7]])
    >>> select_markers(scores, torch.eye(2).double()[None, [0, 0, 1, 1]], 2, 2).genes.tolist()
    [[1, 2]]
    """
    fits, samples, groups = belongs.shape
    genes, device = scores.shape[1], scores.device

    lowest = scores.amin(1, keepdim=True)

    def moments(block: slice) -> Tensor:
        part, detected = scores[:, block].double(), (scores[:, block] > lowest).double()
        return torch.cat([belongs.mT @ part, belongs.mT @ detected, belongs.sum(2)[:, None] @ part.square_()], 1)

    summed = torch.cat(in_blocks(moments, genes, 16 * (samples + fits * groups), device, "Selecting genes"), 2)
    (sums, detected, squares), sizes = summed.split([groups, groups, 1], 1), belongs.sum(1)[..., None]
    means, total = sums / sizes, sizes.sum(1, keepdim=True)
    spread = ((squares - (sums * means).nansum(1, keepdim=True)).clamp_(min=0) / total).sqrt_() + 1
    rest = (sums.sum(1, keepdim=True) - sums) / (total - sizes)
    excess = (means - rest).nan_to_num_(0)
    excess *= (detected > LEAST_DETECTED * sizes).any(1, keepdim=True)
    bias = BIAS_PENALTY * _bias_by_level(excess / spread, sums.sum(1))
    bias *= correlations(means[:, :, None], rest[:, :, None])[..., 0] > COMMON_PROFILE
    differing = _in_turns(excess.abs() / spread - bias, sizes > 0, count)
    height = (excess - bias * spread) / (spread + SPREAD_FLOOR * median(spread)[..., None])
    raised = _in_turns(height, sizes > 0, raised_count)
    return Markers(genes=differing, raised=raised, means=means.gather(2, raised[:, None].expand(-1, groups, -1)))


def _bias_by_level(differences: Tensor, levels: Tensor) -> Tensor:
    """How far a group's ``differences`` (fits, groups, genes) lean one way at like ``levels`` (fits, genes).

    That is technical: depth and background move the ranks of all weak genes alike. It is a bin's median less two of
    its standard errors, and the largest of three adjoining bins.
    """
    genes = levels.shape[1]
    bins = max(min(LEVEL_BINS, genes // BIN_GENES), 1)
    order = descending_order(levels)[:, None].expand_as(differences)
    binned = differences.gather(2, order[..., genes % bins :]).unflatten(2, (bins, -1))
    error = MEDIAN_ERROR * mad(binned) / binned.shape[3] ** 0.5
    bias = torch.nn.functional.max_pool1d((median(binned).abs_() - 2 * error).clamp_(min=0), 3, 1, 1)
    bin_of = (torch.arange(genes, device=levels.device) - genes % bins).clamp_(min=0) // binned.shape[3]
    return torch.empty_like(differences).scatter_(2, order, bias[..., bin_of])


def _in_turns(merit: Tensor, present: Tensor, count: int) -> Tensor:
    """The ``count`` genes as the ``present`` groups take their best in turn, by ``merit`` (fits, groups, genes)."""
    (_, groups, genes), device = merit.shape, merit.device
    order = descending_order(merit.flatten(0, 1)).view(merit.shape)
    place = torch.empty_like(order).scatter_(2, order, torch.arange(genes, device=device).expand_as(order))
    turn = (place + genes * ~present) * groups + torch.arange(groups, device=device)[:, None]
    return turn.amin(1).topk(count, largest=False).indices  # no two genes have the same turn


def covariances(scores: Tensor) -> Tensor:
    """The covariance (samples, samples), over the genes, of every two rows of ``scores``."""
    count, genes = scores.shape
    products = scores.new_zeros((count, count), dtype=torch.float64)
    for block in split(genes, 8 * count, budget(scores.device)):
        part = scores[:, block].double()
        products.addmm_(part, part.T)
    means = scores.sum(1, dtype=torch.float64) / genes
    return products.div_(genes).sub_(means[:, None] * means)


def as_correlation(covariance: Tensor) -> Tensor:
    """Pearson's r from :func:`covariances`."""
    spread = covariance.diagonal().sqrt()
    return covariance / spread / spread[:, None]


def correlations(profiles: Tensor, others: Tensor) -> Tensor:
    """Pearson's r (..., profiles, others) over the genes, skipping those that are NaN in ``profiles``; 0 if undefined.

    >>> correlations(torch.tensor([[1.0, 2, torch.nan, 3]]), torch.tensor([[6.0, 4, 9, 2]])).round().tolist()
    [[-1.0]]
    """
    seen = (~profiles.isnan()).to(profiles.dtype)
    seen = seen[..., :1, :] if bool(seen.all()) else seen
    centred = (profiles - profiles.nanmean(-1, keepdim=True)).nan_to_num_()
    their_squares = seen @ others.square().mT - (seen @ others.mT).square() / seen.sum(-1, keepdim=True)
    return (centred @ others.mT / (centred.square().sum(-1, keepdim=True) * their_squares).sqrt()).nan_to_num_(0, 0, 0)
