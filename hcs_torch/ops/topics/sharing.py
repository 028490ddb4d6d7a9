"""Which experiments have more hits in common than chance gives. Experiments are rows."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from hcs_torch import progress
from hcs_torch.ops.blocks import budget, in_blocks, split
from hcs_torch.ops.products import inner
from hcs_torch.ops.sort import quantile
from hcs_torch.ops.topics.noise import FALSE_ALARMS, HIT_Z, TAIL_Z

# A null's price grows with the square of the number of experiments, and so does the number of pairs that it shows.
SHUFFLES = (3, 200)  # the fewest and the most
SHUFFLED_PRODUCTS = 2e9  # of two scores, over all shuffles: under a second on a CPU
OWN_MARGIN, TABLE_MARGIN = 1.5, 2.0  # times the decoy, which is a single draw of its null
MANY_SHARE, MANY = 0.25, 6  # so many experiments do not pass their own nulls by chance
MOSTLY_ALIKE = 0.5  # the similarity of two profiles that have half of their weight in common
MOST_BY_NOISY_STRAINS = 0.64  # 2 / pi, the cosine of the sizes of two independent normal draws


class Sharing(NamedTuple):
    """Each experiment's most similar ones, and whether the first of them is more than chance."""

    nearest: Tensor  # (experiments, neighbours)
    similarity: Tensor  # (experiments, neighbours)
    chance: Tensor  # (experiments,) the similarity to beat
    shares: Tensor  # (experiments,) bool
    shuffles: int


def find_sharing(
    tails: Tensor,
    known: Tensor | None,
    neighbours: int,
    seed: int,
    *,
    two_ended: bool = True,
    unusable: Tensor | None = None,
) -> Sharing:
    """Compare each row of ``tails`` with the ``known`` rows (default: its own others), but for ``unusable`` pairs.

    ``tails`` (experiments, genes) is above 0 for sensitive genes, below 0 for the opposite end, and 0 in between.
    Similarity is the cosine of the sensitive parts. An experiment's best must beat two nulls: its best when its genes
    are shuffled, and a decoy, its best with the noise of the others, which holds the same noisy strains.
    That noise is their opposite end or, unless scores are ``two_ended``, what their nearest ones do not repeat.
    Among its own others, where every row gets a chance, the table as a whole must beat chance too.

    >>> tails = torch.eye(3).repeat_interleave(9, 1)[[0, 1, 0, 2]]
    >>> find_sharing(tails, None, 1, seed=0).shares.tolist()
    [True, False, True, False]
    """
    among_themselves = known is None
    others = tails if known is None else known
    profiles = normalize(tails.clamp(min=0))
    sensitive = profiles if among_themselves else normalize(others.clamp(min=0))
    similarity = inner(profiles, sensitive).clamp_(max=1)
    among_others = (similarity if among_themselves else inner(sensitive, sensitive)).fill_diagonal_(-1)
    if unusable is not None:
        similarity.masked_fill_(unusable, -1)
    partner, partnered = (part[:, 0] for part in most_similar(among_others, 1))
    noise = others.clamp(max=0).neg_() if two_ended else sensitive.where(sensitive[partner] == 0, 0.0)
    decoys = inner(profiles, normalize(noise))
    decoy = (decoys.fill_diagonal_(0) if among_themselves else decoys).amax(1)

    index, similarity = most_similar(similarity, min(neighbours, len(others) - among_themselves))
    nearest, best, shuffled = index[:, 0], similarity[:, 0], _best_by_chance(profiles, sensitive, seed)
    strongest_gene, gene = (profiles * sensitive[nearest]).max(1)
    # Noisy strains reach no further, but for one dominant strain. A higher decoy is an opposite or second mechanism.
    most = MOST_BY_NOISY_STRAINS + two_ended * (1 - MOST_BY_NOISY_STRAINS) * strongest_gene
    # One gene may be a noisy strain, unless the neighbour has a firm response to vouch for it.
    unvouched = strongest_gene.where(partnered[nearest] < MOSTLY_ALIKE, 0.0)
    by_shuffles = quantile(shuffled.T, 1 - FALSE_ALARMS)
    chance = by_shuffles.maximum((by_shuffles + unvouched).clamp_(max=MOSTLY_ALIKE))
    chance = chance.maximum((OWN_MARGIN * decoy).clamp_(max=most))
    shares = best > chance
    if among_themselves:
        table_chance = (TABLE_MARGIN * decoy).clamp_(max=most).maximum(quantile(shuffled.amax(1), 1 - FALSE_ALARMS))
        shares &= (shares & (best > table_chance)).any() | (shares.sum() >= max(MANY, MANY_SHARE * len(shares)))
        is_noisy = tails.amin(0) < TAIL_Z - HIT_Z  # a strain that is a hit at the opposite end too
        firm = best - strongest_gene * is_noisy[gene]
        if 0 <= (highest := float(firm.clamp(min=0).where(shares, -1.0).max())) <= MOST_BY_NOISY_STRAINS:
            shares &= highest > best_by_noisy_strains(tails, seed)
    return Sharing(nearest=index, similarity=similarity, chance=chance, shares=shares, shuffles=len(shuffled))


def best_by_noisy_strains(tails: Tensor, seed: int) -> float:
    """The best similarity that strains which are noisy everywhere would give any two rows of ``tails``.

    Each gene's tails are dealt out to other experiments, so the gene stays as noisy as it was, on either side.

    >>> best_by_noisy_strains(torch.eye(8).repeat_interleave(30, 1).repeat(2, 1), seed=0) < 0.6
    True
    """
    profiles, (rows, genes), device = normalize(tails.clamp(min=0)), tails.shape, tails.device
    shuffles = int(np.clip(SHUFFLED_PRODUCTS / (rows * rows * genes), *SHUFFLES))
    rng, itself = np.random.default_rng(seed), torch.eye(rows, dtype=torch.bool, device=device)

    def best_of(block: slice) -> Tensor:
        orders = rng.permuted(np.tile(np.arange(rows), (block.stop - block.start, genes, 1)), axis=2)
        source = torch.from_numpy(orders).to(device).mT
        dealt = normalize(profiles.expand(len(source), -1, -1).gather(1, source), dim=2)
        return (dealt @ dealt.mT).masked_fill_(itself, 0).amax((1, 2))

    by_chance = torch.cat(in_blocks(best_of, shuffles, rows * (24 * genes + 4 * rows), device, "Shuffling experiments"))
    return min(float(by_chance.max()), MOST_BY_NOISY_STRAINS)  # beyond it, they keep what most experiments share


def most_similar(similarity: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The places and the values of each row's ``count`` largest similarities.

    Of those that are equal to five decimals, the first comes first, so that rounding cannot make devices differ.
    """
    columns = similarity.shape[1]
    keys = (similarity * 100_000).round_().long().mul_(columns).sub_(torch.arange(columns, device=similarity.device))
    index = keys.topk(count).indices
    return index, similarity.gather(1, index)


def _best_by_chance(profiles: Tensor, others: Tensor, seed: int) -> Tensor:
    """Each profile's best inner product (shuffles, profiles) with the ``others``, once its genes are shuffled."""
    (rows, genes), device = profiles.shape, profiles.device
    row, gene = profiles.nonzero().unbind(1)
    values, by_gene = profiles[row, gene], others.T.contiguous()
    starts = torch.searchsorted(row.contiguous(), torch.arange(rows, device=device))
    shuffles = int(np.clip(SHUFFLED_PRODUCTS / max(len(row) * len(others), 1), *SHUFFLES))
    orders = np.random.default_rng(seed).permuted(np.tile(np.arange(genes), (shuffles, 1)), axis=1)
    best = []
    with progress.task("Shuffling genes", shuffles) as advance:
        for block in split(shuffles, 4 * rows * len(others) + 20 * len(row), budget(device)):
            count = block.stop - block.start
            shuffled = torch.from_numpy(orders[block]).to(device)[:, gene].flatten()
            offsets = (starts + len(row) * torch.arange(count, device=device)[:, None]).flatten()
            products = embedding_bag(shuffled, by_gene, offsets, mode="sum", per_sample_weights=values.repeat(count))
            best.append(products.amax(1).view(count, rows))
            advance(count)
    return torch.cat(best)
