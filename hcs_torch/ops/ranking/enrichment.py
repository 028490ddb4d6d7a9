"""Testing all gene sets in all rankings at once: by the hits' overlap, and by the running sum."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcs_torch.ops.blocks import budget, in_blocks, split
from hcs_torch.ops.ranking.factorials import LogFactorials
from hcs_torch.ops.ranking.running_sum import peaks
from hcs_torch.ops.segments import padded_members, take
from hcs_torch.ops.sort import sort

BYTES_PER_HIT = 96  # ranks, weights and the running sum's float64 temporaries
SIZE_STEP = 1.2  # between set sizes that get a null of their own; its quantiles are smooth in the size
FEWEST_COUNTED = 10  # with fewer null scores above a set's, counting them is too coarse and the tail is fitted
TAIL_SHARE = 0.025  # of the null, to which the tail is fitted
_LAST = torch.iinfo(torch.int32).max


class RankTest(NamedTuple):
    """Shapes are (rankings, sets); NaN where a set was not tested."""

    score: Tensor  # the running sum's peak, walked from the top
    normalised: Tensor  # over the mean of random sets as large
    p: Tensor


def hypergeometric_tail(overlap: Tensor, size: Tensor, drawn: Tensor, total: Tensor) -> Tensor:
    """ln P(X >= ``overlap``), where X of ``drawn`` genes out of ``total`` fall in a set of ``size``. All broadcast.

    >>> hypergeometric_tail(*torch.tensor([[2], [2], [2], [4]])).exp()
    tensor([0.1667], dtype=torch.float64)
    """
    overlap, size, drawn, total = torch.broadcast_tensors(overlap, size, drawn, total)
    result = torch.zeros_like(overlap, dtype=torch.float64)
    uncertain = overlap > (size + drawn - total).clamp(min=0)
    cases = torch.stack([part[uncertain] for part in (overlap, size, drawn, total)]).long()
    if not cases.numel():
        return result
    terms, largest = torch.stack([(torch.minimum(cases[1], cases[2]) - cases[0]).max() + 1, cases[3].max()]).tolist()
    log_choose = LogFactorials(largest, result.device).choose
    steps = torch.arange(max(terms, 1), device=result.device)

    def tail(block: slice) -> Tensor:
        least, good, draws, length = cases[:, block, None]
        most = torch.minimum(good, draws)
        x = torch.minimum(least + steps, most)
        ways = log_choose(good, x).add_(log_choose(length - good, draws - x))
        return ways.masked_fill_(least + steps > most, -torch.inf).logsumexp(1) - log_choose(length, draws)[:, 0]

    tails = in_blocks(tail, cases.shape[1], 64 * len(steps), result.device, "Testing overlaps")
    return result.masked_scatter_(uncertain, torch.cat(tails).clamp_(max=0))


def count_members(marked: Tensor, members: Tensor, sizes: Tensor) -> Tensor:
    """How many genes of each set are ``marked`` (rankings, genes). ``members`` lists the sets' genes, set by set.

    >>> count_members(torch.tensor([[True, False, True]]), torch.tensor([0, 1, 0, 2]), torch.tensor([2, 2]))
    tensor([[1, 2]])
    """
    ends = sizes.cumsum(0)
    parts = []
    for block in split(len(marked), 24 * len(members), budget(marked.device)):
        running = torch.nn.functional.pad(take(marked[block], members).cumsum(1), (1, 0))
        parts.append(take(running, ends) - take(running, ends - sizes))
    return torch.cat(parts)


def normal_scores(ranks: Tensor, lengths: Tensor) -> Tensor:
    """The value that a standard normal sample of ``lengths`` would have at ``ranks``, the largest at rank 1."""
    return torch.special.ndtri((lengths - ranks.double() + 0.5) / lengths)


def rank_test(
    ranks: Tensor, members: Tensor, sizes: Tensor, wanted: Tensor, *, permutations: int = 1000, seed: int = 0
) -> RankTest:
    """Whether each set's genes gather at the top of each ranking, by GSEA's weighted running sum.

    A gene weighs the size of its rank's normal score. The null then depends on the lengths of the list and the set
    alone, so rankings share it, and no score's scale or outliers can matter.

    ``ranks`` (rankings, genes) run from 1 without ties, with 0 for a gene outside the ranking. ``members`` and
    ``sizes`` are as in :func:`count_members`; ``wanted`` (rankings, sets) says what to test.
    """
    lengths, present = (ranks > 0).sum(1), count_members(ranks > 0, members, sizes)
    wanted = wanted & (present > 0) & (present < lengths[:, None])
    score, normalised, p = torch.full((3, *wanted.shape), torch.nan, dtype=torch.float64, device=ranks.device)
    keys = torch.nn.functional.pad(ranks.int().masked_fill(ranks == 0, _LAST), (0, 1), value=_LAST)
    places = torch.arange(ranks.shape[1] + 1, device=ranks.device).clamp(min=1)
    weights = normal_scores(torch.minimum(places, lengths[:, None]), lengths[:, None]).abs_().clamp_(min=1e-30)
    for sets, genes in _slabs(members, sizes, wanted.any(0), ranks.shape[1]):
        for block in split(len(ranks), genes.numel() * BYTES_PER_HIT, budget(ranks.device)):
            hits = sort(take(keys[block], genes))
            score[block, sets] = _walk(hits.masked_fill_(hits == _LAST, 0), lengths[block], weights[block])[0]
    score.masked_fill_(~wanted, torch.nan)

    for length in lengths[wanted.any(1)].unique().tolist():
        of_length = wanted & (lengths == length)[:, None]
        distinct, row = present[of_length].unique(return_inverse=True)
        null = _null(distinct, length, weights[(lengths == length).int().argmax()], permutations, seed)
        normalised[of_length], p[of_length] = (
            score[of_length] / null.mean(1)[row],
            _p_values(score[of_length], null, row),
        )
    return RankTest(score=score, normalised=normalised, p=p)


def _slabs(members: Tensor, sizes: Tensor, used: Tensor, padding: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The ``used`` sets in batches whose sizes differ at most twofold: their numbers, and their genes, padded."""
    batch = torch.frexp(sizes.float())[1].masked_fill_(~used, -1)
    owner, padded = torch.repeat_interleave(sizes), torch.nn.functional.pad(members, (0, 1), value=padding)
    for number in batch[used].unique().tolist():
        chosen = batch == number
        at = torch.nn.functional.pad(chosen[owner].nonzero()[:, 0], (0, 1), value=len(members))
        sets = chosen.nonzero()[:, 0]
        yield sets, padded[at][padded_members((chosen.cumsum(0) - 1)[owner[at[:-1]]], len(sets))]


def _walk(hits: Tensor, lengths: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    return peaks(2 * hits, lengths, "score", weights.gather(1, hits.flatten(1).long()).view(hits.shape))


def _null(sizes: Tensor, length: int, weights: Tensor, permutations: int, seed: int) -> Tensor:
    """Sorted peaks (sizes, 2 permutations) of random sets: each is walked from both ends of the list."""
    steps, largest = [1], int(sizes[-1])
    while steps[-1] < largest:  # the null also changes quickly once a set holds most of the list
        steps.append(steps[-1] + max(int(min(steps[-1], length - steps[-1]) * (SIZE_STEP - 1)), 1))
    rng = np.random.default_rng([seed, length])
    drawn = np.array([rng.choice(length, steps[-1], replace=False) + 1 for _ in range(permutations)], np.int32)
    places, grid, lengths = (
        torch.from_numpy(drawn).to(sizes.device),
        sizes.new_tensor(steps),
        sizes.new_tensor([length]),
    )

    def quantiles(size: int) -> Tensor:
        blocks = split(permutations, size * BYTES_PER_HIT, budget(sizes.device))
        ends = [end for block in blocks for end in _walk(sort(places[None, block, :size]), lengths, weights[None])]
        return sort(torch.cat(ends, 1)[0])

    nulls = torch.stack([quantiles(size) for size in steps])
    above = torch.searchsorted(grid, sizes)
    below = (above - 1).clamp_(min=0)
    low, high, between = (part.double().rsqrt() for part in (grid[below], grid[above], sizes))
    return nulls[above].lerp(nulls[below], ((between - high) / (low - high)).nan_to_num_()[:, None])


def _p_values(scores: Tensor, null: Tensor, row: Tensor) -> Tensor:
    """The share of ``null[row]`` that reaches each score; beyond its last few, an exponential tail.

    The true tail falls ever faster, so the fitted one errs on the side of caution.
    """
    draws = null.shape[1]
    apart = 2 * torch.arange(len(null), device=null.device)  # peaks lie in [0, 1], so one search serves all sizes
    reached = (row + 1) * draws - torch.searchsorted((null + apart[:, None]).flatten(), scores + apart[row] - 1e-10)
    counted = (reached + 1).double() / (draws + 1)
    fitted = max(int(TAIL_SHARE * draws), 2 * FEWEST_COUNTED)
    scale = (null[:, -fitted:].mean(1) - null[:, -fitted - 1])[row]
    tail = (FEWEST_COUNTED + 1) / (draws + 1) * ((null[row, -FEWEST_COUNTED] - scores) / scale).exp()
    return tail.where((reached < FEWEST_COUNTED) & (scale > 0), counted)


def kappa(marked: Tensor, total: int) -> Tensor:
    """Cohen's kappa (sets, sets) between the rows of ``marked`` (sets, genes), among ``total`` genes.

    >>> kappa(torch.tensor([[True, True, False], [True, False, True]]), 4)[0]
    tensor([1., 0.], dtype=torch.float64)
    """
    both = (marked.float() @ marked.float().T).double()
    size = both.diagonal()
    chance = size[:, None] * size / total
    return (2 * (both - chance) / (size[:, None] + size - 2 * chance)).nan_to_num_(1)
