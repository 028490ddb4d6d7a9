"""Finding the genes that an experiment does not affect, from which its noise is estimated. Experiments are rows.

A median and a MAD describe the noise only while most genes do not respond, and in a focused panel half of them may.
So the unaffected genes are looked for as a cluster of scores, around 0 or at the insensitive end: the fewest genes
that a gap of several of their own standard deviations parts from the rest. Pure noise has no such gap.
"""

import torch
from torch import Tensor

from hcs_torch.ops.ranking.ranks import doubled_ranks
from hcs_torch.ops.sort import MAD_TO_SD, mad, median, quantile, sort

ONE_SD_ABOVE = 0.8413  # the normal quantile
# The shares of the genes that a cluster may hold. Where over 80% are unaffected, the plain median and MAD will do.
LEAST_SHARE, MOST_SHARE = 0.2, 0.8
TRIED_SIZES = 25  # of a cluster, evenly spread between those shares
LEAST_GENES = 8  # in a cluster
SDS_AROUND_ZERO = 3.0  # from 0 to the cut-off of a cluster around it
SDS_ABOVE_MEDIAN = 4.0  # from its median to the cut-off of one at the low end; more, as that noise may be skewed
SMALL_CLUSTER = 16  # genes, at which the cut-off lies twice as far out, as the sd of so few may be small by chance
OTHERS_BEYOND = 1.5  # times as far out as the cut-off must half of the other genes lie; heavy-tailed noise does not
SOFT_END = 1.05  # of the ratio of quantile gaps in has_soft_end: 1.75 for normal noise, 0.72 for exponential
MOST_INSIDE = 0.95  # of the genes; bounds that hold more are so wide that they take in genes that respond
ONE_SIDED = 4  # genes above the bounds for each one below them; wider noise would pass both bounds alike
LIKE_EXPERIMENTS = 3  # the most similar experiments, which say what genes an experiment should spare
SPARED = 0.25  # the share of the genes that are taken as spared
FOCUSED = 0.25  # of the share in is_focused: noise alone gives 0.1, and genome-wide compendia up to 0.2
TOO_LARGE_FOR_OUTLIERS = 0.4  # share of the genes from which a cluster is taken for the noise, whatever its spread
TIGHTER = 1.5  # the least ratio of the MAD of responses, which differ from gene to gene, to that of noise


def around_zero(scores: Tensor) -> Tensor:
    """Where signed ``scores`` belong to a group around 0; nowhere in an experiment without one."""
    distance = scores.abs()
    return distance <= _cutoff(distance, from_zero=True)


def at_low_end(scores: Tensor) -> Tensor:
    """Where ``scores`` belong to a group at the low end; nowhere in an experiment without one.

    >>> at_low_end(torch.cat([torch.arange(20.0), torch.arange(100.0, 130)])[None]).sum()
    tensor(20)
    """
    return scores <= _cutoff(scores, from_zero=False)


def has_soft_end(scores: Tensor) -> bool:
    """Whether the lowest scores thin out, as symmetric noise does, or pile up at a floor, as squared noise does.

    Only the lowest fifth of each experiment is looked at, so that the answer holds however many genes respond.
    """
    low, middle, high = (quantile(scores, share * LEAST_SHARE) for share in (0.1, 0.5, 1))
    return bool(median((middle - low) / (high - middle)) > SOFT_END)


def if_tight_as_noise(scores: Tensor, group: Tensor) -> Tensor:
    """The ``group``, or no genes where it is small and as spread out as the rest: it is then they that respond."""
    if not group.any():
        return group
    large = group.sum(1, keepdim=True) >= TOO_LARGE_FOR_OUTLIERS * (~scores.isnan()).sum(1, keepdim=True)
    return group & (large | (_mad(scores.where(~group, torch.nan)) > TIGHTER * _mad(scores.where(group, torch.nan))))


def unaffected(scores: Tensor) -> Tensor:
    """The group of unaffected genes among signed ``scores`` that rise with sensitivity."""
    group = around_zero(scores)
    return group.where(group.any(1, keepdim=True), if_tight_as_noise(scores, at_low_end(scores)))


def spared(scores: Tensor) -> Tensor:
    """In each experiment, the genes that its most similar experiments affect least.

    The choice does not rest on an experiment's own noise, so these genes show all of it. It goes by each gene's ranks
    among the experiments, so it does not favour genes that are quiet or low in all of them.
    """
    ranks = doubled_ranks(scores.T.float()).T.float().where(~scores.isnan(), torch.nan)
    ranks = (ranks / ranks.nanmean(0)).nan_to_num_(1)  # from 0, for a gene's highest score, to 2
    alike = torch.atleast_2d(torch.corrcoef(ranks)).fill_diagonal_(0).nan_to_num_().double()
    nearest = alike >= alike.topk(min(LIKE_EXPERIMENTS, len(alike))).values[:, -1:]
    expected = (alike.clamp_(min=0).mul_(nearest) @ ranks.double()).where(~scores.isnan(), torch.nan)
    return expected >= quantile(expected, 1 - SPARED)[:, None]


def is_focused(scores: Tensor) -> bool:
    """Whether, in most experiments, many genes score higher than nearly all that are :func:`spared`."""
    bar = quantile(restricted_to(scores, spared(scores)), 0.9)[:, None]
    return bool(median((scores > bar).sum(1) / (~scores.isnan()).sum(1)) >= FOCUSED)


def narrowed_by_bounds(scores: Tensor, bounds: tuple[float, float] | None, group: Tensor) -> Tensor:
    """The genes inside the ``bounds`` of other experiments' noise, where that narrows an experiment's ``group``.

    Responses of all sizes leave no gap to find a group by. They lie above the bounds, and wider noise on both sides.
    """
    if bounds is None:
        return group
    below, above = scores < bounds[0], scores > bounds[1]
    inside = (scores >= bounds[0]) & (scores <= bounds[1])
    low, size, high, found = (part.sum(1, keepdim=True) for part in (below, inside, above, group))
    share = size / (low + size + high)
    fits = (share >= LEAST_SHARE) & (share <= MOST_INSIDE) & (size >= LEAST_GENES) & (high > ONE_SIDED * low)
    return inside.where(fits & ((found == 0) | (size < found)), group)


def restricted_to(scores: Tensor, group: Tensor) -> Tensor:
    """``scores`` with NaN outside the ``group``, in the experiments that have one."""
    return scores.where(group | ~group.any(1, keepdim=True), torch.nan) if group.any() else scores


def _mad(scores: Tensor) -> Tensor:
    return mad(scores)[:, None]


def _cutoff(values: Tensor, from_zero: bool) -> Tensor:
    """The cut-off (experiments, 1) of the smallest cluster of the lowest ``values``; NaN where there is none."""
    ordered = sort(values)
    genes = (~values.isnan()).sum(1, keepdim=True)
    # Scores that were clipped or filled in lie at the floor, and say nothing of the spread.
    floor = (values == (0 if from_zero else ordered[:, :1])).sum(1, keepdim=True)
    shares = torch.linspace(LEAST_SHARE, MOST_SHARE, TRIED_SIZES, dtype=torch.float64, device=values.device)
    size = (shares * genes).round_() - floor

    def at(share: float) -> Tensor:
        return ordered.gather(1, (floor + share * size).long().clamp_(0, values.shape[1] - 1))

    middle = at(0.5)
    margin = SDS_AROUND_ZERO * MAD_TO_SD * middle if from_zero else SDS_ABOVE_MEDIAN * (middle - at(1 - ONE_SD_ABOVE))
    margin = margin * (1 + (SMALL_CLUSTER / size) ** 2).to(values.dtype)
    cutoff = margin if from_zero else middle + margin
    others = ordered.gather(1, ((floor + size + genes) / 2).long().clamp_(max=values.shape[1] - 1))
    # Clipping leaves as much noise above the floor as at it, so a group must hold a good part of that.
    separate = (size >= (floor / 2).clamp(min=LEAST_GENES)) & (margin > 0) & (at(1) > cutoff)
    separate &= others > cutoff + (OTHERS_BEYOND - 1) * margin
    return cutoff.gather(1, separate.byte().argmax(1, keepdim=True)).where(separate.any(1, keepdim=True), torch.nan)
