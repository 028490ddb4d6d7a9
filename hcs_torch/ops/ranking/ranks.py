"""Mid-ranks, and the sorted ranks of every group's members: what all rank statistics start from.

Ranks are doubled, so that mid-ranks stay integers: the largest value has 2, and 0 means missing.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.segments import Segments
from hcs_torch.ops.sort import sort, sort_with, zeros_at

BYTES_PER_VALUE = 48  # the temporaries of ranking one value: keys, packed keys, tie counts and ranks


class RankedList(NamedTuple):
    """Each column sorted from its largest value down, missing values last. Shapes are (columns, members)."""

    values: Tensor
    ranks: Tensor  # doubled mid-ranks
    lengths: Tensor  # (columns,) finite values
    tied_pairs: Tensor  # (columns,) ordered pairs of equal values


def rank_list(values: Tensor, payload: Tensor) -> tuple[RankedList, Tensor]:
    """Rank each row of ``values`` (columns, members); ``payload`` (members,) comes back in ranked order."""
    keys, payload = sort_with((0 - values).contiguous().nan_to_num_(torch.inf, torch.inf, torch.inf), payload)
    columns, members = keys.shape
    lengths = torch.searchsorted(keys, keys.new_full((columns, 1), torch.inf))
    ranks = torch.arange(2, 2 * members + 1, 2, dtype=torch.int32, device=keys.device)
    ranks = ranks.repeat(columns, 1) if int(lengths.min()) == members else ranks * (ranks <= 2 * lengths.int())
    # Most values are not tied, so only the ties are visited: each pair of equal neighbours, then each run of pairs.
    steps = torch.empty_like(keys)
    steps[:, -1] = 1
    torch.sub(keys[:, 1:], keys[:, :-1], out=steps[:, :-1])  # NaN between missing values
    pairs = zeros_at(steps.flatten())
    first, run, run_pairs = (pairs - torch.arange(len(pairs), device=keys.device)).unique_consecutive(True, True)
    first += run_pairs.cumsum(0) - run_pairs
    middle = (2 * (first % members) + run_pairs + 2).int()[run]
    ranks.view(-1).scatter_(0, pairs, middle).scatter_(0, pairs + 1, middle)
    tied = torch.zeros_like(lengths[:, 0]).index_add_(0, first // members, run_pairs * (run_pairs + 1))
    return RankedList(values=keys.neg_(), ranks=ranks, lengths=lengths[:, 0], tied_pairs=tied), payload


def doubled_ranks(values: Tensor) -> Tensor:
    """The doubled mid-rank of each of ``values`` (columns, members), in place of the value.

    >>> doubled_ranks(torch.tensor([[1.0, 5.0, 1.0, torch.nan]]))
    tensor([[5, 2, 5, 0]], dtype=torch.int32)
    """
    ranked, order = rank_list(values, torch.arange(values.shape[1], dtype=torch.int32, device=values.device))
    return torch.empty_like(order).scatter_(1, order.long(), ranked.ranks)


def rank_groups(values: Tensor, segments: Segments) -> tuple[RankedList, Tensor]:
    """Rank ``values`` (columns, members), and give the ranks in layout order: rising in each group, missing last.

    >>> _, hits = rank_groups(torch.tensor([[1.0, 4.0, 3.0, 2.0]]), Segments.of(torch.tensor([0, 1, 0, 1])))
    >>> hits // 2
    tensor([[2, 4, 1, 3]], dtype=torch.int32)
    """
    ranked, place = rank_list(values, segments.member_place)
    bits = (2 * values.shape[1] + 1).bit_length()
    low = (1 << bits) - 1
    keys = (place if segments.count << bits < 1 << 31 else place.long()).bitwise_left_shift_(bits)
    if int(ranked.lengths.min()) == values.shape[1]:
        return ranked, sort(keys.bitwise_or_(ranked.ranks)).bitwise_and_(low).int()
    # Less one, a missing rank wraps round to the largest key of its group.
    keys = sort(keys.bitwise_or_((ranked.ranks - 1).bitwise_and_(low)))
    return ranked, keys.int().add_(1).bitwise_and_(low)


def at_ranks(listed: Tensor, ranks: Tensor) -> Tensor:
    """Look up ``listed`` (columns, members), a part of a ranked list, at doubled ``ranks`` (columns, ...)."""
    return listed.gather(1, (ranks.flatten(1).long() >> 1).sub_(1).clamp_(min=0)).view(ranks.shape)


def tie_sizes(ranked: RankedList, ranks: Tensor) -> Tensor:
    """How many values of the list share each of the doubled ``ranks`` (columns, members)."""
    counts = ranks.new_zeros((len(ranks), 2 * ranks.shape[1] + 1))
    counts.scatter_add_(1, ranked.ranks.long(), ranks.new_ones(1).expand_as(ranks))
    return counts.gather(1, ranks.long())
