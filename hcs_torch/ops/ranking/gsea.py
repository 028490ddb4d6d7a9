"""Preranked GSEA (Subramanian et al. 2005) of all gene sets in all rankings at once."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcs_torch.ops.blocks import budget, in_blocks, split
from hcs_torch.ops.ranking.enrichment import count_members, normal_scores
from hcs_torch.ops.ranking.gsea_tail import BYTES_PER_MEMBER, ROUNDING, enrichment_scores, log_tails
from hcs_torch.ops.segments import padded_members, take
from hcs_torch.ops.sort import sort

SIZE_STEP = 1.4  # between set sizes that get a null of their own; the normalised null is smooth in the size
ROTATIONS = 3  # of the list, in each of which a random set is walked: the mean of the null is then good to 0.7%
FEWEST_COUNTED = 10  # with fewer random sets beyond a score, counting is too coarse and the tail is sampled
FEWEST_OF_SIGN = 100  # random sets behind a normalised score, whose mean is then good to about 3%
MORE_DRAWS = 10  # times the permutations, for a score whose sign fewer of them have
LEAST_WEIGHT = 1e-20  # of the largest; genes that all score 0 then weigh the same
LEAST_P = 1e-300
_LAST = torch.iinfo(torch.int32).max


class RankTest(NamedTuple):
    """Shapes are (rankings, sets); NaN where a set was not tested."""

    score: Tensor  # the running sum's furthest point from 0: positive for a set at the top of the ranking
    normalised: Tensor  # over the mean size of the scores of that sign, among random sets as large
    p: Tensor  # the share of those random sets that score as far from 0


class _Counted(NamedTuple):
    """What the random sets say of each tested set."""

    normalised: Tensor
    p: Tensor
    beyond: Tensor  # how many of them score as far from 0, on its side
    same_sign: Tensor  # the share of them that are on its side


def rank_test(
    ranks: Tensor,
    members: Tensor,
    sizes: Tensor,
    wanted: Tensor,
    scores: Tensor | None = None,
    *,
    permutations: int = 1000,
    seed: int = 0,
) -> RankTest:
    """Whether each set's genes gather at an end of each ranking, by GSEA's weighted running sum.

    ``ranks`` (rankings, genes) run from 1 without ties, with 0 for a gene outside the ranking. A gene weighs the size
    of its value in ``scores`` (rankings, genes), or without them that of its rank's normal score. ``members`` and
    ``sizes`` are as in :func:`count_members`; ``wanted`` (rankings, sets) says what to test.
    """
    lengths, present = (ranks > 0).sum(1), count_members(ranks > 0, members, sizes)
    wanted = wanted & (present > 0) & (present < lengths[:, None])
    weights = _weights_by_rank(ranks, lengths, scores)
    score = _observed(ranks, lengths, weights, members, sizes, wanted)
    normalised, p = torch.full((2, *wanted.shape), torch.nan, dtype=torch.float64, device=ranks.device)
    for length in lengths[wanted.any(1)].unique().tolist():
        ranking, gene_set = (wanted & (lengths == length)[:, None]).nonzero().T
        tests = (weights[:, : length + 1], ranking, present[ranking, gene_set], score[ranking, gene_set])
        counted = _counted(*tests, permutations, seed)
        normalised[ranking, gene_set], p[ranking, gene_set] = counted.normalised, _with_tails(counted, *tests, seed)
    return RankTest(score=score, normalised=normalised, p=p)


def _weights_by_rank(ranks: Tensor, lengths: Tensor, scores: Tensor | None) -> Tensor:
    """The weight of each rank (rankings, 1 + genes), at most 1. Rank 0 stands for no gene, and weighs nothing."""
    values = normal_scores(ranks.clamp(min=1), lengths[:, None]) if scores is None else scores.double()
    values = values.abs().masked_fill_(ranks == 0, 0)
    values = (values / values.amax(1, keepdim=True)).nan_to_num_(0).clamp_(min=LEAST_WEIGHT)
    weights = values.new_zeros((len(ranks), ranks.shape[1] + 1))
    return weights.scatter_(1, ranks.long(), values.masked_fill_(ranks == 0, 0))


def _observed(
    ranks: Tensor, lengths: Tensor, weights: Tensor, members: Tensor, sizes: Tensor, wanted: Tensor
) -> Tensor:
    score = torch.full(wanted.shape, torch.nan, dtype=torch.float64, device=ranks.device)
    keys = torch.nn.functional.pad(ranks.int().masked_fill(ranks == 0, _LAST), (0, 1), value=_LAST)
    for sets, genes in _slabs(members, sizes, wanted.any(0), ranks.shape[1]):
        for block in split(len(ranks), genes.numel() * BYTES_PER_MEMBER, budget(ranks.device)):
            places = sort(take(keys[block], genes))
            places = places.masked_fill_(places == _LAST, 0).long()
            weight = weights[block].gather(1, places.flatten(1)).view(places.shape)
            score[block, sets] = enrichment_scores(places, weight, lengths[block, None, None])
    return score.masked_fill_(~wanted, torch.nan)


def _slabs(members: Tensor, sizes: Tensor, used: Tensor, padding: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The ``used`` sets in batches whose sizes differ at most twofold: their numbers, and their genes, padded."""
    batch = torch.frexp(sizes.float())[1].masked_fill_(~used, -1)
    owner, padded = torch.repeat_interleave(sizes), torch.nn.functional.pad(members, (0, 1), value=padding)
    for number in batch[used].unique().tolist():
        chosen = batch == number
        at = torch.nn.functional.pad(chosen[owner].nonzero()[:, 0], (0, 1), value=len(members))
        sets = chosen.nonzero()[:, 0]
        yield sets, padded[at][padded_members((chosen.cumsum(0) - 1)[owner[at[:-1]]], len(sets))]


def _counted(weights: Tensor, ranking: Tensor, size: Tensor, score: Tensor, permutations: int, seed: int) -> _Counted:
    """Among skewed scores nearly all random sets have one sign, so a set of the other is compared with more."""
    counted = _against_random_sets(weights, ranking, size, score, permutations, seed)
    of_sign = counted.same_sign * ROTATIONS * permutations
    rare = (of_sign < min(FEWEST_OF_SIGN, permutations // MORE_DRAWS)).nonzero()[:, 0]
    if not len(rare):
        return counted
    again = _against_random_sets(weights, ranking[rare], size[rare], score[rare], MORE_DRAWS * permutations, seed)
    return _Counted(*(part.index_copy(0, rare, better) for part, better in zip(counted, again, strict=True)))


def _against_random_sets(
    weights: Tensor, ranking: Tensor, size: Tensor, score: Tensor, permutations: int, seed: int
) -> _Counted:
    """Each test (a ``ranking``, a set's ``size`` and its ``score``) between the nulls of the two nearest sizes."""
    distinct, row = _distinct_rows(weights, ranking)
    smallest, largest = torch.stack([size.min(), size.max()]).tolist()
    steps = _size_steps(smallest, largest, weights.shape[1] - 1)
    null, grid = _null(distinct.float(), steps, permutations, seed).flatten(0, 1), size.new_tensor(steps)
    draws = null.shape[1]
    larger = torch.searchsorted(grid, size)
    nearest = torch.stack([larger, (larger - 1).clamp_(min=0)])
    spread = grid[nearest].double().rsqrt()  # of a set's running sum
    along = ((size.double().rsqrt() - spread[0]) / (spread[1] - spread[0])).nan_to_num_()

    def between(values: Tensor) -> Tensor:
        return values[0].lerp(values[1], along)

    # Each side counts one score more, for a side that no random set is on. That then has the usual size.
    cell, side = row * len(steps) + nearest, (score > 0).long()
    counts = torch.stack([(null <= 0).sum(1), (null > 0).sum(1)], 1) + 1
    sums = torch.stack([-null.clamp(max=0).sum(1), null.clamp(min=0).sum(1)], 1)
    means = (sums / (counts - 1)).where(sums > 0, null.abs().mean(1, keepdim=True))
    count, mean = counts[cell, side], means[cell, side]
    normalised = score / between(mean)

    apart = 4 * torch.arange(len(null), device=null.device)  # scores lie in [-1, 1], so one search serves all nulls
    limit = (normalised * mean * (1 - ROUNDING)).clamp_(-1.5, 1.5)
    below = torch.searchsorted((null + apart[:, None]).flatten(), limit + apart[cell]) - cell * draws
    beyond = (draws - below).where(score > 0, below).double()
    p = between((beyond + 1) / count).clamp_(max=1)
    return _Counted(normalised=normalised, p=p, beyond=between(beyond), same_sign=between(count.double()) / draws)


def _distinct_rows(weights: Tensor, ranking: Tensor) -> tuple[Tensor, Tensor]:
    """The different rows of ``weights`` that ``ranking`` uses, and which is each one's: they share a null."""
    fingerprint = (weights * torch.arange(weights.shape[1], device=weights.device).double().sqrt()).sum(1)
    kinds, row = fingerprint[ranking].unique(return_inverse=True)
    return weights[(kinds[:, None] == fingerprint).int().argmax(1)], row


def _size_steps(smallest: int, largest: int, length: int) -> list[int]:
    steps = [1]
    while steps[-1] < largest:  # the null also changes quickly once a set holds most of the list
        steps.append(steps[-1] + max(int(min(steps[-1], length - steps[-1]) * (SIZE_STEP - 1)), 1))
    return steps[max(bisect_left(steps, smallest) - 1, 0) :]


def _null(weights: Tensor, steps: list[int], permutations: int, seed: int) -> Tensor:
    """The sorted scores (rankings, steps, draws) of random sets of each size in ``steps``."""
    length, device = weights.shape[1] - 1, weights.device
    rng = np.random.default_rng([seed, length])
    drawn = np.array([rng.choice(length, steps[-1], replace=False) for _ in range(permutations)], np.int32)
    rotated = np.concatenate([(drawn + turn * length // ROTATIONS) % length + 1 for turn in range(ROTATIONS)])
    random_sets = torch.from_numpy(rotated).to(device)

    def walk(block: slice) -> Tensor:
        places = (sort(random_sets[block, :size]) for size in steps)
        return torch.stack([enrichment_scores(each, take(weights, each), length) for each in places], 1)

    bytes_each = len(weights) * steps[-1] * BYTES_PER_MEMBER
    return sort(torch.cat(in_blocks(walk, len(rotated), bytes_each, device, "Walking random sets"), 2)).double()


def _with_tails(counted: _Counted, weights: Tensor, ranking: Tensor, size: Tensor, score: Tensor, seed: int) -> Tensor:
    """The counted p-values, with sampled ones in place of those that too few random sets stand behind."""
    rare = (counted.beyond < FEWEST_COUNTED).nonzero()[:, 0]
    if not len(rare):
        return counted.p
    # A set at the bottom is at the top of the reversed ranking.
    both_ways = torch.cat([weights, weights.flip(1).roll(1, 1)])
    tail = log_tails(both_ways, ranking[rare] + len(weights) * (score[rare] < 0), size[rare], score[rare].abs(), seed)
    sampled = (tail.exp() / counted.same_sign[rare]).clamp_(min=LEAST_P)
    at_most = (counted.p * 2 * FEWEST_COUNTED / (counted.beyond + 1)).clamp_(max=1)  # or more would have been counted
    return counted.p.index_copy(0, rare, torch.minimum(sampled, at_most[rare]))
