"""Rank-based signatures: each sample's genes in order, its two ends, and the consensus of a group."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.dispatch import on_cpu
from hcs_torch.ops.ranking.ranks import BYTES_PER_VALUE, doubled_ranks
from hcs_torch.ops.sort import sort


class Centre(NamedTuple):
    """What each gene is set against before a sample's genes are ranked."""

    means: Tensor  # (fits, all genes)
    log: bool  # subtract them; otherwise divide by them

    def apply(self, values: Tensor, genes: Tensor) -> Tensor:
        """Centre ``values`` (fits, samples, genes), whose columns are ``genes`` (fits, genes)."""
        means = self.means.gather(1, genes)[:, None]
        return values - means if self.log else values / means.abs().clamp_(min=1e-300)


class Signatures(NamedTuple):
    """Samples ranked in each of several fits. Genes are numbered by their place among the fit's selected ones."""

    positions: Tensor  # (fits, samples, genes): where each gene stands in the sample, 0 for the highest
    up: Tensor  # (fits, samples, n_up): the highest genes, from the top down
    down: Tensor  # (fits, samples, n_down): the lowest, in the same direction
    lengths: Tensor  # (fits,) genes that were selected; any others are padding

    def resized(self, n_up: int, n_down: int) -> "Signatures":
        """The same ranking with shorter signatures."""
        return self._replace(up=self.up[..., :n_up], down=self.down[..., -n_down:])

    def of_samples(self, samples: Tensor) -> "Signatures":
        """The signatures of each fit's ``samples`` (fits, samples)."""
        fit = torch.arange(len(samples), device=samples.device)[:, None]
        return self._replace(
            positions=self.positions[fit, samples], up=self.up[fit, samples], down=self.down[fit, samples]
        )


def membership(group: Tensor, groups: int) -> Tensor:
    """1 (..., groups) where a sample is in a group; group -1 is none."""
    return (group[..., None] == torch.arange(groups, device=group.device)).double()


def descending_order(values: Tensor) -> Tensor:
    """The order of each row of the float64 ``values``, which hold no NaN, from the largest down. Ties keep their order.

    >>> descending_order(torch.tensor([[1.0, 3.0, 1.0, 1.0 + 2e-16]], dtype=torch.float64))
    tensor([[1, 3, 0, 2]])
    """
    return _stable_order((0 - values).contiguous())  # unlike negation, this makes one zero of the two


def _stable_order_by_numpy(keys: Tensor) -> Tensor:
    # A plain SIMD sort is ten times a stable one's speed. So each key, as an integer that sorts alike, gives its last
    # bits to its own place. Keys that differ only in those bits may come out of turn, and their rows are sorted again.
    low = (1 << keys.shape[1].bit_length()) - 1
    bits = keys.view(torch.int64)
    order = (bits >> 63).bitwise_and_((1 << 63) - 1).bitwise_xor_(bits).bitwise_and_(~low)
    order.bitwise_or_(torch.arange(keys.shape[1], device=keys.device)).numpy().sort()
    suspects = np.flatnonzero(((order[:, 1:] ^ order[:, :-1]).numpy().view(np.uint64) <= low).any(1))
    places = order.bitwise_and_(low).numpy()
    ordered = keys[suspects].gather(1, order[suspects]).numpy()
    wrong = (ordered[:, 1:] < ordered[:, :-1]).any(1)
    places[suspects[wrong]] = np.take_along_axis(places[suspects[wrong]], np.argsort(ordered[wrong], kind="stable"), 1)
    return order


@on_cpu(_stable_order_by_numpy)
def _stable_order(keys: Tensor) -> Tensor:
    return keys.argsort(stable=True)


def rank_samples(
    values: Tensor,
    n_up: int,
    n_down: int,
    *,
    samples: Tensor | None = None,
    genes: Tensor | None = None,
    lengths: Tensor | None = None,
    centre: Centre | None = None,
) -> Signatures:
    """The signatures of ``values`` (all samples, all genes), in one fit or in several.

    Each fit takes its own ``samples`` (fits, samples) and the first ``lengths`` (fits,) of its ``genes``
    (fits, genes). By default there is one fit, of everything.

    >>> ranked = rank_samples(torch.tensor([[2.0, 9.0, 0.0, 5.0]]).double(), 2, 1)
    >>> ranked.up.tolist(), ranked.down.tolist()
    ([[[1, 3]]], [[[2]]])
    """
    device, is_whole = values.device, samples is None and genes is None and centre is None and lengths is None
    samples = torch.arange(len(values), device=device)[None] if samples is None else samples
    genes = torch.arange(values.shape[1], device=device)[None] if genes is None else genes
    (fits, count), width = samples.shape, genes.shape[1]
    padding = None if lengths is None else (torch.arange(width, device=device) >= lengths[:, None])[:, None]
    lengths = genes.new_full((fits,), width) if lengths is None else lengths
    places = torch.arange(width, dtype=torch.int16 if width < 1 << 15 else torch.int32, device=device)
    last = (lengths[:, None] - n_down + torch.arange(n_down, device=device))[:, None]
    positions = places.new_empty((fits, count, width))
    up, down = genes.new_empty((fits, count, n_up)), genes.new_empty((fits, count, n_down))

    def rank(block: slice) -> None:
        profiles = values[None, block] if is_whole else _profiles(values, samples[:, block], genes, centre)
        if padding is not None:
            profiles.masked_fill_(padding, -torch.inf)
        order = descending_order(profiles.flatten(0, 1)).view(profiles.shape)
        positions[:, block].scatter_(2, order, places.expand_as(order))
        up[:, block], down[:, block] = order[..., :n_up], order.gather(2, last.expand(-1, order.shape[1], -1))

    # The bytes are overstated fourfold: the many short passes are quickest on blocks that stay in a core's own cache.
    in_blocks(rank, count, 4 * fits * width * BYTES_PER_VALUE, device, "Ranking")
    return Signatures(positions=positions, up=up, down=down, lengths=lengths)


def _profiles(values: Tensor, samples: Tensor, genes: Tensor, centre: Centre | None) -> Tensor:
    at = samples[:, :, None] * values.shape[1] + genes[:, None]
    profiles = values.reshape(-1).index_select(0, at.flatten()).view(at.shape)
    return profiles if centre is None else centre.apply(profiles, genes)


def mid_ranks(values: Tensor, genes: Tensor, centre: Centre | None) -> Tensor:
    """The doubled mid-ranks (samples, genes) of ``genes`` in each sample, in as few bits as hold them."""
    samples = torch.arange(len(values), device=values.device)
    ranks = genes.new_empty((len(values), len(genes)), dtype=torch.int16 if len(genes) < 1 << 14 else torch.int32)

    def rank(block: slice) -> None:
        ranks[block] = doubled_ranks(_profiles(values, samples[None, block], genes[None], centre)[0])

    in_blocks(rank, len(values), len(genes) * BYTES_PER_VALUE, values.device, "Ranking")
    return ranks


def consensus(all_ranks: Tensor, ranked: Signatures, group: Tensor) -> tuple[Tensor, Tensor]:
    """Each group's genes in order (groups, genes), by the sum of their :func:`mid_ranks`; group -1 is none.

    The same pass finds each sample's largest tie (samples,) that an end of its signature cuts through, 0 if none does.
    """
    belongs = membership(group, int(group.max()) + 1).T

    def add(block: slice) -> tuple[Tensor, Tensor]:
        ranks, ties = all_ranks[block], []
        for end, inner in ((ranked.up[0, block], -1), (ranked.down[0, block], 0)):
            boundary = ranks.gather(1, end[:, inner, None])
            size = (ranks == boundary).sum(1)
            ties.append(size * (size > (ranks.gather(1, end) == boundary).sum(1)))
        return belongs[:, block] @ ranks.double(), torch.maximum(*ties)

    parts = in_blocks(add, len(group), 24 * all_ranks.shape[1], group.device, "Consensus")
    sums, ties = zip(*parts, strict=True)
    return descending_order(-sum(sums[1:], sums[0])), torch.cat(ties)


def gene_means(values: Tensor, chosen: Tensor) -> Tensor:
    """The mean (subsets, genes) of ``values`` (samples, genes) over the ``chosen`` (subsets, samples), without NaN.

    It is as good as an extended-precision mean. Rounded data are full of near-ties after centring, which the last
    bit decides. So each value is cut into a coarse part, whose sums are exact, and a small rest.
    """
    weights = chosen.double()

    def mean(block: slice) -> Tensor:
        filled = values[:, block].nan_to_num()
        count = weights @ (~values[:, block].isnan()).double()
        largest = filled.abs().amax(0).clamp_(min=1e-300)
        anchor = largest / largest.frexp().mantissa * (1 << 20)  # a power of two; room for a million terms
        coarse = (filled + anchor).sub_(anchor)
        total = weights @ coarse
        rough = (total / count + anchor) - anchor
        return rough + ((total - rough * count) + weights @ filled.sub_(coarse)) / count

    return torch.cat(in_blocks(mean, values.shape[1], 40 * len(values), values.device, "Centring"), 1)


def typical_heights(values: Tensor) -> Tensor:
    """How high each gene of ``values`` (samples, genes) stands on average, from 0 (lowest) to 1; NaN is skipped."""

    def add(block: slice) -> Tensor:
        ranks = doubled_ranks(values[block]).double()
        seen = ranks > 0
        return torch.stack([(ranks - 1).div_(2 * seen.sum(1, keepdim=True)).mul_(seen).sum(0), seen.sum(0)])

    sums = in_blocks(add, len(values), values.shape[1] * BYTES_PER_VALUE, values.device, "Filling gaps")
    depth, count = sum(sums[1:], sums[0])
    return 1 - depth / count


def fill_gaps(values: Tensor, heights: Tensor) -> None:
    """Replace each NaN of ``values`` (samples, genes) by its own sample's value at the gene's typical height.

    A gap so takes an unremarkable rank, whatever the sample's scale, and no sample affects another.

    >>> values = torch.tensor([[10.0, torch.nan, 30.0, 20.0]])
    >>> fill_gaps(values, torch.tensor([0.0, 0.5, 1.0, 0.5])); values
    tensor([[10., 20., 30., 20.]])
    """

    def fill(block: slice) -> None:
        gaps = values[block].isnan()
        seen = (~gaps).sum(1, keepdim=True)
        at = torch.minimum(seen * heights - 0.5, seen - 1).clamp_(min=0)
        ordered = sort(values[block])
        filling = ordered.gather(1, at.long()).lerp_(ordered.gather(1, at.ceil().long()), at.frac())
        values[block] = filling.where(gaps, values[block])

    in_blocks(fill, len(values), values.shape[1] * 64, values.device, "Filling gaps")
