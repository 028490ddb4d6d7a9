"""Seed effects of siRNAs, and the transcripts that the seeds of active ones match (GESS)."""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.blocks import budget, in_blocks, split
from hcs_torch.ops.ranking.enrichment import hypergeometric_tail
from hcs_torch.ops.segments import take
from hcs_torch.ops.sort import argsort, median

SEED_LENGTH = 7
SEEDS = 4**SEED_LENGTH
WORDS = ((2, 8), (2, 7), (3, 8), (2, 5), (4, 6))  # bases of the guide; the short words lend strength to rare seeds
LEAST_SHARE = 0.05  # of the variance, for genes and for noise, so that rare seeds never explain everything
VARIANCE_SWEEPS = 50
SOLVER_STEPS = 40  # of conjugate gradients, which then have the effects to a thousandth of the noise
ACTIVE_SHARE = 0.03  # of distinct seeds, at each end
BYTES_PER_BASE = 32


class Members(NamedTuple):
    """The siRNAs with a known seed. A reagent is one siRNA, or a pool of several."""

    reagent: Tensor  # (members,)
    seed: Tensor  # (members,) the seed as a number in base 4, 5' base first
    share: Tensor  # (members,) 1 over the size of its pool


def seed_effects(values: Tensor, gene: Tensor, members: Members) -> Tensor:
    """The shrunken effect (features, 4^7) of every seed on ``values`` (features, reagents), which may be NaN.

    The model has crossed random effects: the reagent's ``gene``, its seed, and four shorter words within the seed.
    A pool carries the mean of its members' effects. Variances come from the products of reagents that share a word,
    and the effects from one ridge regression.

    >>> seed = torch.arange(400) % 20 * 811
    >>> values = torch.sin(torch.arange(400.0) ** 2)[None] - 5.0 * (seed == 811)
    >>> members = Members(torch.arange(400), seed, torch.ones(400))
    >>> (seed_effects(values, torch.arange(400) // 4, members)[0] < -4).nonzero().tolist()
    [[811]]
    """
    present = ~values.isnan()
    y = (values - median(values)[:, None]).double().nan_to_num_()
    y = (y - y.sum(1, keepdim=True) / present.sum(1, keepdim=True).clamp(min=1)) * present
    total = y.square().sum(1, keepdim=True) / present.sum(1, keepdim=True).clamp(min=1)
    of_words = _word_variances(y, gene, members)
    genes = int(gene.max()) + 1
    pairs = (_sums(present.double(), gene, genes).square().sum(1) - present.sum(1)).clamp(min=1)
    of_genes = ((_sums(y, gene, genes).square().sum(1) - y.square().sum(1)) / pairs)[:, None].maximum(
        LEAST_SHARE * total
    )
    noise = (total - of_genes - of_words.sum(1, keepdim=True) * members.share.mean()).maximum(LEAST_SHARE * total)

    every_seed = torch.arange(SEEDS, device=values.device)
    words = [_word(every_seed, *word) for word in WORDS]

    def effects(weights: Tensor) -> Tensor:
        by_seed = _sums(take(weights, members.reagent) * members.share, members.seed, SEEDS)
        return sum(of_words[:, [at]] * take(_sums(by_seed, word, SEEDS), word) for at, word in enumerate(words))  # type: ignore[return-value]

    def covariance_times(weights: Tensor) -> Tensor:
        fitted = for_reagents(effects(weights), members, len(gene)) + of_genes * take(_sums(weights, gene, genes), gene)
        return fitted * present + noise * weights

    # Conjugate gradients on covariance @ weights = y, for all features at once.
    weights, residual, direction = torch.zeros_like(y), y.clone(), y.clone()
    size = residual.square().sum(1, keepdim=True)
    for _ in range(SOLVER_STEPS):
        product = covariance_times(direction)
        step = (size / (direction * product).sum(1, keepdim=True)).nan_to_num_(0, 0, 0)
        weights += step * direction
        residual -= step * product
        size, before = residual.square().sum(1, keepdim=True), size
        direction = residual + (size / before).nan_to_num_(0, 0, 0) * direction
    return effects(weights).to(values.dtype)


def for_reagents(effects: Tensor, members: Members, reagents: int) -> Tensor:
    """What the seeds' ``effects`` (features, 4^7) add to each reagent; 0 for one without a sequence."""
    return _sums(take(effects, members.seed).double() * members.share, members.reagent, reagents).to(effects.dtype)


class Gess(NamedTuple):
    """All are (features, transcripts), for the end of each feature at which a transcript is the more enriched."""

    high: Tensor  # whether that is the high end
    matched: Tensor  # the active seeds that match the transcript
    expected: Tensor  # by chance
    p: Tensor  # doubled, for the two ends


def gess(values: Tensor, seed: Tensor, bases: Tensor, lengths: Tensor) -> Gess:
    """Whether the seeds of active reagents match a transcript more often than others do (Sigoillot et al. 2012).

    ``values`` is (features, reagents) and ``seed`` (reagents,). ``bases`` holds all transcripts end to end, with 0 to 3
    for A, C, G and U and 4 for any other letter, and ``lengths`` (transcripts,) their lengths.

    Reagents that share a seed are not independent, so each distinct seed counts once; the most extreme 3% at each end
    are active. The test is Fisher's, with chance taken among seeds of like GC content and as many reagents, because
    both go with a seed's activity and with its frequency in transcripts.
    """
    seeds, place, reagents = seed.unique(return_inverse=True, return_counts=True)
    count = _sums((~values.isnan()).double(), place, len(seeds))
    score = _sums((values - median(values)[:, None]).double().nan_to_num_(), place, len(seeds))
    score = (score / (count + 1)).where(count > 0, torch.nan)  # shrunk, as a seed and the noise vary about equally
    ends, tested = torch.cat([-score, score]), (count > 0).repeat(2, 1)
    total = tested.sum(1, keepdim=True)
    drawn = (ACTIVE_SHARE * total).ceil().long()
    active = argsort(ends, descending=True).argsort(1) < drawn
    stratum = _strata(seeds, reagents)
    strata = int(stratum.max()) + 1
    rate = take(_sums(active.double(), stratum, strata) / _sums(tested.double(), stratum, strata), stratum)
    columns = torch.cat([active.float(), rate.where(tested, 0).float()]).T

    column_of = seeds.new_full((SEEDS + 1,), len(seeds))  # the spare last column takes all other sites
    column_of[seeds] = torch.arange(len(seeds), device=seeds.device)
    starts = [0, *lengths.cumsum(0).tolist()]

    def count_matches(block: slice) -> Tensor:
        sizes = lengths[block]
        sites = column_of.index_select(0, _matching_seeds(bases[starts[block.start] : starts[block.stop]], sizes))
        presence = columns.new_zeros((len(sizes), len(seeds) + 1))
        row_starts = torch.arange(len(sizes), device=bases.device) * presence.shape[1]
        presence.view(-1).index_fill_(0, sites.add_(row_starts.repeat_interleave(sizes, output_size=len(sites))), 1)
        return presence[:, :-1] @ columns

    bytes_each = 4 * len(seeds) + BYTES_PER_BASE * len(bases) // len(lengths)
    matched, expected = torch.cat(in_blocks(count_matches, len(lengths), bytes_each, bases.device, "GESS")).T.chunk(2)
    matched = matched.round().long()
    # The number of seeds that would give this expectation if all were equally likely to be active.
    size = (expected * total / drawn.clamp(min=1)).round().long().clamp(matched, total - drawn + matched)
    rows = split(len(matched), 256 * len(lengths), budget(bases.device))
    p = torch.cat([hypergeometric_tail(matched[at], size[at], drawn[at], total[at]) for at in rows]).exp_()
    high = p[len(values) :] < p[: len(values)]
    matched, expected, p = (part[len(values) :].where(high, part[: len(values)]) for part in (matched, expected, p))
    return Gess(high, matched, expected, (2 * p).clamp_(max=1))


def _sums(values: Tensor, group: Tensor, groups: int) -> Tensor:
    return values.new_zeros((len(values), groups)).index_add_(1, group, values)


def _word(seed: Tensor, first: int, last: int) -> Tensor:
    """The guide's bases ``first`` to ``last``, as a number."""
    return seed // 4 ** (SEED_LENGTH + 1 - last) % 4 ** (last - first + 1)


def _word_variances(y: Tensor, gene: Tensor, members: Members) -> Tensor:
    """The variance (features, words) of each word's effects, by Haseman-Elston regression.

    The product of two reagents of different genes is regressed on which words they share.
    """

    def over_pairs(values: Tensor, first: int, last: int) -> Tensor:
        word = _word(members.seed, first, last)
        in_gene = (gene[members.reagent] * SEEDS + word).unique(return_inverse=True)[1]
        return _sums(values, word, SEEDS).square().sum(1) - _sums(values, in_gene, len(word)).square().sum(1)

    weighted, weight = take(y, members.reagent) * members.share, members.share.double().square()[None]
    products = torch.stack([over_pairs(weighted, *word) for word in WORDS], 1)
    # The words all overlap, so to share two of them is to share their span.
    spans = [(min(one[0], other[0]), max(one[1], other[1])) for one in WORDS for other in WORDS]
    counts = {span: over_pairs(weight, *span) for span in set(spans)}
    pairs = torch.cat([counts[span] for span in spans]).view(len(WORDS), -1)
    variances = torch.zeros_like(products)
    for at in [*range(len(WORDS))] * VARIANCE_SWEEPS:  # coordinate descent, which keeps them from going negative
        step = (products[:, at] - variances @ pairs[at]) / pairs[at, at]
        variances[:, at] = (variances[:, at] + step.where(pairs[at, at] > 1e-6, 0)).clamp(min=0)
    return variances


def _strata(seeds: Tensor, reagents: Tensor) -> Tensor:
    """A class for each seed: its number of G and C, and whether 1, 2-3, 4-7 or more reagents have it."""
    base = seeds[:, None] // 4 ** torch.arange(SEED_LENGTH, device=seeds.device) % 4
    return 4 * ((base == 1) | (base == 2)).sum(1) + (reagents >= 2) + (reagents >= 4) + (reagents >= 8)


def _matching_seeds(bases: Tensor, lengths: Tensor) -> Tensor:
    """For each base, the seed that pairs with the seven from there on; 4^7 where they are not all in one transcript."""
    padded = torch.nn.functional.pad(bases.to(torch.uint8), (0, SEED_LENGTH - 1), value=4)
    # Runs of 1, 2, 4 and then 7 bases. The site's first base pairs with the seed's last.
    one, bad = (3 - (padded & 3)).short(), padded > 3
    two, bad = one[1:] * 4 + one[:-1], bad[1:] | bad[:-1]
    four, bad = two[2:] * 16 + two[:-2], bad[2:] | bad[:-2]
    seed, bad = (four[3:] & ~3) * 64 + four[:-3], bad[3:] | bad[:-3]
    back = torch.arange(1, SEED_LENGTH, device=bases.device)
    bad.index_fill_(0, (lengths.cumsum(0)[:, None] - back).clamp_(min=0).flatten(), True)
    return seed.masked_fill_(bad, SEEDS).int()
