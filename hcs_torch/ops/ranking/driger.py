"""Directional RIGER: from reagent values to one normalised enrichment score a group and column."""

from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcs_torch.ops.blocks import budget, in_blocks, parallel_map, split
from hcs_torch.ops.ranking.ranks import BYTES_PER_VALUE, RankedList, at_ranks, rank_groups
from hcs_torch.ops.ranking.running_sum import peaks
from hcs_torch.ops.segments import Segments
from hcs_torch.ops.sort import sort

Weighting = Literal["rank", "unit", "score", "smooth"]
_ColumnsByNull = dict[tuple[int, int], list[int]]  # by the size of the group and the rounded length of the list

# Columns share a null when that moves it by about 0.1% or less, a third of the sampling error of 10,000 draws.
# Ties move it by about the chance that two values are equal; the list's length L moves it through k / 2L.
NULL_TOLERANCE = 1e-3
BYTES_PER_DRAWN_HIT = 80  # ranks, weights and the running sum's float64 temporaries


class Enrichment(NamedTuple):
    """Shapes are (columns, groups); NaN where a group has no value, or all of them."""

    raw: Tensor  # dES
    normalised: Tensor  # dNES


def driger(
    values: Tensor, group: Tensor, *, weighting: Weighting = "rank", draws: int = 10_000, seed: int = 0
) -> Enrichment:
    """Score every group in every column by how consistently its members lie at one end of the ranked list.

    dES is the higher of the running sum's two peaks, negative if it is the one from the bottom and 0 if they are
    equal (Rameseder et al. 2015, eq. 4); for "smooth" it is their difference. dNES divides it by the mean size of
    the dES of that sign among ``draws`` random groups as large ("smooth": by their standard deviation).

    ``values`` is (columns, members), with NaN for missing; ``group`` (members,) is numbered from 0 without gaps.

    >>> values = torch.arange(10.0, 0, -1)[None]
    >>> driger(values, torch.tensor([0, 1, 0, 1, 1, 1, 1, 0, 1, 1])).raw[0, 0] * 7
    tensor(2.)
    """
    segments, null = Segments.of(group), _Null(weighting, draws, seed, values.device)
    raw = values.new_empty((len(values), segments.count))
    sizes = torch.empty_like(raw, dtype=torch.int32)
    # The divisors of a positive and of a negative dES, by column and number of values in the group.
    scale = values.new_ones((len(values), segments.shapes[-1][1] + 1, 2))
    full_sizes = torch.bincount(group).int()
    distinct_sizes = full_sizes.unique()

    def score(block: slice) -> _ColumnsByNull:
        ranked, hits = rank_groups(values[block], segments)
        slabs = list(segments.slabs(hits))
        raw[block] = segments.join([_directional(slab, ranked.lengths, ranked.values, weighting) for slab in slabs])
        complete = int(ranked.lengths.min()) == values.shape[1]
        sizes[block] = full_sizes if complete else segments.join([slab.sign().sum(2) for slab in slabs])
        needed = torch.zeros_like(scale[block, :, 0], dtype=torch.bool)
        needed.scatter_(1, (distinct_sizes if complete else sizes[block]).long().expand(len(hits), -1), True)
        separate = null.differs(ranked)[:, None]
        for (size, length), columns in _by_null(needed & separate, ranked.lengths).items():
            scale[block][columns, size] = null.of_columns(ranked, columns, size, length).to(scale.dtype)
        return _by_null(needed & ~separate, ranked.lengths, first=block.start)

    sharing = in_blocks(score, len(values), values.shape[1] * BYTES_PER_VALUE, values.device, "dRIGER")
    _fill_from_shared_nulls(scale, sharing, null)
    return Enrichment(raw=raw, normalised=_normalised(raw, sizes, scale))


def _fill_from_shared_nulls(scale: Tensor, by_block: list[_ColumnsByNull], null: "_Null") -> None:
    """Draw each null that columns share once, whichever blocks they are in."""
    sharing: _ColumnsByNull = {}
    for block in by_block:
        for key, columns in block.items():
            sharing.setdefault(key, []).extend(columns)
    divisors = parallel_map(lambda key: null.without_ties(*key), list(sharing), scale.device)
    for ((size, _), columns), divisor in zip(sharing.items(), divisors, strict=True):
        scale[columns, size] = divisor.to(scale.dtype)


def _normalised(raw: Tensor, sizes: Tensor, scale: Tensor) -> Tensor:
    normalised = torch.empty_like(raw)
    for block in split(len(raw), raw.shape[1] * 24, budget(raw.device)):
        entry = sizes[block].long().mul_(2).add_(raw[block] < 0)
        torch.div(raw[block], scale[block].flatten(1).gather(1, entry), out=normalised[block])
    return normalised


def _directional(hits: Tensor, lengths: Tensor, listed: Tensor, weighting: Weighting) -> Tensor:
    """dES (columns, groups) of a slab of ``hits`` from lists of ``lengths``; score weights come from ``listed``."""
    if weighting == "smooth":
        return torch.sub(*peaks(hits, lengths, "unit", None))
    scores = None
    if weighting == "score":  # the floor gives a group of zeros equal weights, not 0 / 0
        scores = at_ranks(listed, hits).abs_().nan_to_num_(posinf=0).clamp_(min=1e-30)
    up, down = peaks(hits, lengths, weighting, scores)
    lead = up - down if scores is None else (up - down).round_(decimals=12)  # real weights are summed with rounding
    return torch.maximum(up, down).mul_(lead.sign_())


def _by_null(needed: Tensor, lengths: Tensor, first: int = 0) -> _ColumnsByNull:
    """The columns, numbered from ``first``, of each null that ``needed`` (columns, sizes) asks for."""
    columns: _ColumnsByNull = {}
    listed = lengths.tolist()
    for column, size in needed.nonzero().tolist():
        length = listed[column]
        if 0 < size < length:
            slack = min(int(2 * NULL_TOLERANCE * length * length / size), length // 4)
            step = 1 << max(slack.bit_length() - 1, 0)
            columns.setdefault((size, length - length % step), []).append(first + column)
    return columns


class _Null:
    """The scale of dES among random groups. Draws depend on the seed alone, not on the device or other columns."""

    def __init__(self, weighting: Weighting, draws: int, seed: int, device: torch.device) -> None:
        self.weighting, self.draws, self.seed, self.device = weighting, draws, seed, device
        self.subsets = cache(self._draw_subsets)

    def differs(self, ranked: RankedList) -> Tensor:
        """Which columns need a null of their own."""
        return (ranked.tied_pairs > NULL_TOLERANCE * ranked.lengths**2) | (self.weighting == "score")

    def without_ties(self, size: int, length: int) -> Tensor:
        """The one divisor of both signs, for groups of ``size`` in a list of ``length`` distinct values."""
        hits = (2 * self._draw_subsets(size, length, self.draws) + 2)[None]
        raw = _directional(hits, hits.new_full((1,), length), hits, self.weighting)
        return self._divisors(torch.cat([raw, -raw], 1))[0]

    def of_columns(self, ranked: RankedList, columns: list[int], size: int, length: int) -> Tensor:
        """Divisors (columns, 2) drawn from the columns' own ranks and values."""
        subsets = self.subsets(size, length, (self.draws + 1) // 2).long()
        parts = []
        for block in split(len(columns), self.draws * size * BYTES_PER_DRAWN_HIT, budget(self.device)):
            rows = columns[block]
            part = RankedList(*(field[rows] for field in ranked))
            true_length = part.lengths[:, None, None]
            if bool((part.lengths == part.lengths[0]).all()):
                true_length = true_length[:1]
            places = ((subsets + 0.5).double() * (true_length.double() / length)).long()
            # Every draw comes with its mirror image, so that negating a column negates its scores.
            places = torch.cat([places, true_length - 1 - places.flip(2)], 1)
            hits = part.ranks.gather(1, places.flatten(1).expand(len(rows), -1)).unflatten(1, places.shape[1:])
            parts.append(self._divisors(_directional(hits, part.lengths, part.values, self.weighting)))
        return torch.cat(parts)

    def _divisors(self, raw: Tensor) -> Tensor:
        if self.weighting == "smooth":
            divisors = raw.std(1, correction=0, keepdim=True).expand(-1, 2)
        else:
            sides = torch.stack([raw, -raw], 1).clamp_(min=0)
            divisors = sides.sum(2) / sides.sign().sum(2)
        return divisors.where(divisors > 0, 1)  # a constant column has no scale, and its scores are 0

    def _draw_subsets(self, size: int, length: int, draws: int) -> Tensor:
        """Rising places (draws, size): shuffled lists, each dealt out into as many groups as it holds."""
        per_list = length // size
        lists = np.tile(np.arange(length), (-(-draws // per_list), 1))
        np.random.default_rng([self.seed, size, length]).permuted(lists, axis=1, out=lists)
        dealt = lists[:, : per_list * size].reshape(-1, size)[:draws]
        return sort(torch.from_numpy(dealt.astype(np.int32)).to(self.device))
