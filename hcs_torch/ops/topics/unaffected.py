"""Which genes show an experiment's noise. Experiments are rows.

A median and a MAD describe the noise only while most genes do not respond. In a focused panel half of them may, so
the unaffected genes are looked for as a group: the fewest genes, counted from 0 or from the insensitive end, whose
own spread does not reach the next gene. Noise alone has no such group, as any part of it reaches further.
"""

import torch
from torch import Tensor

from hcs_torch.ops.ranking.ranks import doubled_ranks
from hcs_torch.ops.sort import MAD_TO_SD, mad, median, quantile, sort

ONE_SD_ABOVE = 0.8413  # the normal quantile
LEAST_SHARE, MOST_SHARE = 0.2, 0.8  # of the genes in a group; a median and a MAD withstand the rest of a larger one
SIZES = 25  # of a group that are tried
LEAST_GENES = 8  # in a group
REACH_FROM_ZERO, REACH_FROM_END = 3.0, 4.0  # in sd; the second is of the lower half, and must allow for skew
UNSURE_GENES = 16  # a group of so many must reach twice as far, as its sd may be small by chance
CLEAR = 1.5  # times its reach, which half of the other genes must pass: the tail of heavy noise does not
SOFT_END = 1.05  # see has_soft_end: 1.75 for normal noise, 0.72 for exponential
MOST_INSIDE = 0.95  # of the genes; the bounds may at first be too wide, and hold many that respond
ONE_SIDED = 4  # times as many genes above the noise as below it
LIKE_EXPERIMENTS = 3  # that say which genes an experiment spares ...
SPARED = 0.25  # ... and the share of the genes that these are
FOCUSED = 0.25  # see is_focused: noise alone gives 0.1, and genome-wide compendia up to 0.2
LARGE = 0.4  # share of the genes from which a group cannot pass for outliers
TIGHTER = 1.5  # responses differ, so that their MAD is over this many times that of noise


def around_zero(scores: Tensor) -> Tensor:
    """Where signed ``scores`` belong to a group around 0; nowhere in an experiment without one."""
    distance = scores.abs()
    return distance <= _edge(distance, from_zero=True)


def at_low_end(scores: Tensor) -> Tensor:
    """Where ``scores`` belong to a group at the low end; nowhere in an experiment without one.

    >>> at_low_end(torch.cat([torch.arange(20.0), torch.arange(100.0, 130)])[None]).sum()
    tensor(20)
    """
    return scores <= _edge(scores, from_zero=False)


def has_soft_end(scores: Tensor) -> bool:
    """Whether the lowest scores thin out, as symmetric noise does, or pile up at a floor, as squared noise does.

    Only the lowest fifth of each experiment is looked at, so that the answer holds however many genes respond.
    """
    low, middle, high = (quantile(scores, share * LEAST_SHARE) for share in (0.1, 0.5, 1))
    return bool(median((middle - low) / (high - middle)) > SOFT_END)


def like_noise(scores: Tensor, group: Tensor) -> Tensor:
    """The ``group``, unless it is a minority and no tighter than the rest, as genes that respond are."""
    if not group.any():
        return group
    large = group.sum(1, keepdim=True) >= LARGE * (~scores.isnan()).sum(1, keepdim=True)
    return group & (large | (_mad(scores.where(~group, torch.nan)) > TIGHTER * _mad(scores.where(group, torch.nan))))


def unaffected(scores: Tensor) -> Tensor:
    """The group of unaffected genes among signed ``scores`` that rise with sensitivity."""
    group = around_zero(scores)
    return group.where(group.any(1, keepdim=True), like_noise(scores, at_low_end(scores)))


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
    bar = quantile(only(scores, spared(scores)), 0.9)[:, None]
    return bool(median((scores > bar).sum(1) / (~scores.isnan()).sum(1)) >= FOCUSED)


def within(scores: Tensor, bounds: tuple[float, float] | None, own: Tensor) -> Tensor:
    """The genes inside the ``bounds`` of other experiments' noise, where that narrows an experiment's ``own`` group.

    Responses of all sizes leave no gap to find a group by. They lie above the bounds, and wider noise on both sides.
    """
    if bounds is None:
        return own
    below, above = scores < bounds[0], scores > bounds[1]
    inside = (scores >= bounds[0]) & (scores <= bounds[1])
    low, size, high, found = (part.sum(1, keepdim=True) for part in (below, inside, above, own))
    share = size / (low + size + high)
    fits = (share >= LEAST_SHARE) & (share <= MOST_INSIDE) & (size >= LEAST_GENES) & (high > ONE_SIDED * low)
    return inside.where(fits & ((found == 0) | (size < found)), own)


def only(scores: Tensor, group: Tensor) -> Tensor:
    """``scores`` with NaN outside the ``group``, in the experiments that have one."""
    return scores.where(group | ~group.any(1, keepdim=True), torch.nan) if group.any() else scores


def _mad(scores: Tensor) -> Tensor:
    return mad(scores)[:, None]


def _edge(values: Tensor, from_zero: bool) -> Tensor:
    """The reach (experiments, 1) of the smallest group of the lowest ``values``, or NaN."""
    ordered = sort(values)
    genes = (~values.isnan()).sum(1, keepdim=True)
    # Scores that were clipped or filled in lie at the floor, and say nothing of the spread.
    floor = (values == (0 if from_zero else ordered[:, :1])).sum(1, keepdim=True)
    shares = torch.linspace(LEAST_SHARE, MOST_SHARE, SIZES, dtype=torch.float64, device=values.device)
    size = (shares * genes).round_() - floor

    def at(share: float) -> Tensor:
        return ordered.gather(1, (floor + share * size).long().clamp_(0, values.shape[1] - 1))

    middle = at(0.5)
    reach = REACH_FROM_ZERO * MAD_TO_SD * middle if from_zero else REACH_FROM_END * (middle - at(1 - ONE_SD_ABOVE))
    reach = reach * (1 + (UNSURE_GENES / size) ** 2).to(values.dtype)
    edge = reach if from_zero else middle + reach
    others = ordered.gather(1, ((floor + size + genes) / 2).long().clamp_(max=values.shape[1] - 1))
    # Clipping leaves as much noise above the floor as at it, so a group must hold a good part of that.
    closed = (size >= (floor / 2).clamp(min=LEAST_GENES)) & (reach > 0) & (at(1) > edge)
    closed &= others > edge + (CLEAR - 1) * reach
    return edge.gather(1, closed.byte().argmax(1, keepdim=True)).where(closed.any(1, keepdim=True), torch.nan)
