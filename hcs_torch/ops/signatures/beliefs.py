"""Scores of samples for each group, from their distances to training samples, and how good such scores are."""

import torch
from torch import Tensor

from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.graphs.maps import ZERO, count_positive, shift_for, smallest, sorted_stretch
from hcs_torch.ops.signatures.extract import membership
from hcs_torch.ops.sort import sort

METRICS = ("accuracy", "balanced_accuracy", "aupr", "bcm", "ccem")
DECIMALS = 12  # scores that are equal on paper are then equal, whatever order a product summed them in


def mean_similarity(across: Tensor, belongs: Tensor) -> Tensor:
    """The mean of 2 - distance to each group, from ``across`` (..., samples, training) and ``belongs``.

    ``belongs`` (..., training, groups) is 1 where a training sample is in a group. A group without one scores 0.
    """
    sizes = belongs.sum(-2, keepdim=True)
    return (2 * sizes - across @ belongs) / sizes.clamp(min=1)


def levelling(scores: Tensor, truth: Tensor) -> Tensor:
    """What each group (..., groups) must be given, so that a group of very alike samples does not draw in the others'.

    The mean similarity to a group rises as its samples lie closer together. Half the gap to the tightest group takes
    that out, and puts the border of two groups midway between their typical samples. ``scores`` (..., samples, groups)
    are mean similarities that leave the sample itself out; 0 is no score.

    >>> levelling(torch.tensor([[1.75, 1.5], [1.5, 1.25]]), torch.tensor([0, 1]))
    tensor([0.0000, 0.2500])
    """
    with_own_group = scores * membership(truth, scores.shape[-1]).to(scores.dtype)
    typical = with_own_group.sum(-2) / (with_own_group > 0).sum(-2)
    return ((typical.nan_to_num().amax(-1, keepdim=True) - typical) / 2).nan_to_num_()


def levelled(scores: Tensor, lifts: Tensor) -> Tensor:
    """``scores`` with the ``lifts`` of :func:`levelling`, to which they broadcast."""
    return scores + lifts * (scores > 0)


def network_votes(
    across: Tensor, within: Tensor, belongs: Tensor, fraction: float, weighted: bool = True, beta: float = 0
) -> Tensor:
    """The weight (samples, groups) of each sample's edges to each group, in a map of it and the training samples.

    Each sample has its own map, shifted and cut at the ``fraction`` quantile. With ``beta``, the edges of its
    neighbours count too, by that factor. ``within`` (training, training) and ``across`` are not shifted.
    """
    shift = shift_for(torch.minimum(smallest(across), smallest(within).min()))[:, None]
    # A sample adds 2 n entries to the matrix, so its quantile lies within 2 n places of the training set's own.
    counts, added = count_positive(within), 2 * len(within)
    total = int(counts[-1])
    first = max(int((total - 1) * fraction) - added - 1, 0)
    stretch = sorted_stretch(within, counts, first, min(first + 2 * added + 3, total - 1)) if total else within[0, :0]

    def vote(block: slice) -> Tensor:
        to_training = across[block]
        positive = to_training.where(to_training > ZERO, torch.inf)
        merged = sort(torch.cat([stretch.expand(len(to_training), -1), positive, positive], 1))
        at = (total - 1 + 2 * (to_training > ZERO).sum(1, keepdim=True)).clamp_(min=0).double() * fraction
        limit = merged.gather(1, at.long() - first).lerp_(merged.gather(1, at.ceil().long() - first), at.frac())
        limit = limit.nan_to_num_(0)
        weights = _edge_weights(to_training, limit, shift[block], weighted)
        if beta:
            linked = (to_training <= limit).double()
            onward = _edge_weights(within, limit[..., None], shift[block, None], weighted)
            onward.diagonal(dim1=1, dim2=2).zero_()
            weights += beta * (linked[:, None] @ onward)[:, 0] * (1 - linked / 2)
        return weights @ belongs

    bytes_each = 160 * len(within) + (24 * within.numel() if beta else 0)
    return torch.cat(in_blocks(vote, len(across), bytes_each, across.device, "Classifying"))


def _edge_weights(distances: Tensor, limit: Tensor, shift: Tensor, weighted: bool) -> Tensor:
    linked = distances <= limit
    return (2 - distances + shift * (distances > ZERO)) * linked if weighted else linked.double()


def beliefs(scores: Tensor) -> tuple[Tensor, Tensor]:
    """``scores`` (..., groups) as shares that sum to 1, and the first best group; -1 and equal shares if all are 0.

    >>> beliefs(torch.tensor([[1.0, 3.0], [0.0, 0.0]]).double())[1]
    tensor([ 1, -1])
    """
    total = scores.sum(-1, keepdim=True)
    shares = (scores / total).where(total > 0, 1 / scores.shape[-1]).round(decimals=DECIMALS)
    return shares, shares.argmax(-1).where(total[..., 0] > 0, -1)


def quality(shares: Tensor, predicted: Tensor, truth: Tensor) -> Tensor:
    """The :data:`METRICS` (..., 5) of ``shares`` (..., samples, groups), given each sample's true group.

    AUPR, BCM and CCEM are those of the SBV IMPROVER challenge. Means over groups are over those in ``truth``.

    >>> shares = torch.tensor([[0.75, 0.25], [0.25, 0.75]]).double()
    >>> quality(shares, shares.argmax(1), torch.tensor([0, 1])).tolist()
    [1.0, 1.0, 1.0, 0.75, 0.875]
    """
    belongs = membership(truth, shares.shape[-1])
    sizes = belongs.sum(0)
    right = (predicted == truth).double()
    areas = _precision_recall_area(shares.mT, belongs.T).nanmean(-1)
    metrics = (
        right.mean(-1),
        (right @ belongs / sizes).nanmean(-1),
        areas.where((sizes > 0).sum() > 1, torch.nan),
        ((shares * belongs).sum(-2) / sizes).nanmean(-1),
        (1 + ((2 * right - 1) * shares.amax(-1)).mean(-1)) / 2,
    )
    return torch.stack(metrics, -1)


def _precision_recall_area(scores: Tensor, positive: Tensor) -> Tensor:
    """The trapezoid area, with a point for each distinct score and a flat start. It is not the average precision."""
    keys, order = (-scores).contiguous().sort()
    found = positive.expand_as(scores).gather(-1, order).cumsum(-1)
    precision = found / torch.arange(1, scores.shape[-1] + 1, device=scores.device)
    # Each positive adds the same recall, at the mean of the precisions after its own tie and after the one before.
    after = precision.gather(-1, torch.searchsorted(keys, keys, right=True) - 1)
    start = torch.searchsorted(keys, keys)
    before = precision.gather(-1, (start - 1).clamp(min=0)).where(start > 0, after)
    gained = found.diff(prepend=torch.zeros_like(found[..., :1]))
    return (gained * (before + after)).sum(-1) / (2 * found[..., -1])
