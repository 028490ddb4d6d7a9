"""HiTSelect: from each guide's evidence to every gene's score, p-value and rank, for a batch of comparisons.

Rows come in pairs: each contrast's enrichment, then its depletion.
"""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.pooled.empirical_null import Null, beyond_drift
from hcs_torch.ops.pooled.neutral_genes import correlation_beside_controls, neutral_genes
from hcs_torch.ops.pooled.pareto import Contest, Rule
from hcs_torch.ops.pooled.pseudo_genes import SMALLEST_P, p_values
from hcs_torch.ops.pooled.random_effects import Guides, pool_by_gene
from hcs_torch.ops.segments import Segments, take
from hcs_torch.ops.sort import quantile, sort_with

ACTIVE_SDS = 2.0  # x > 0 is a coin toss for a neutral guide

# The guides of true hits make the null too wide, so clear hits leave it, as in a step-down test: genes that pass
# Bonferroni's test, or have this FDR and are among the best. The weaker hits stay. Without them the null is so narrow
# that it calls genes whose guides merely cut in many places.
CLEAR_HIT, CLEAR_SHARE = 0.05, 0.05
# Where many genes of two guides are hits, a pseudo-gene is too often two of their guides for any of them to be clear.
CLEAR_PAIR, MANY_PAIRS = 0.1, 10
# The guides of the other direction's hits would drag pseudo-genes down, and beside those any neutral gene with many
# guides is a hit. The FDR is generous: a neutral gene taken for such a hit only makes p-values a little larger.
CONTRARY_FDR = 0.25


class Ranking(NamedTuple):
    """Shapes are (rows, genes)."""

    effect: Tensor
    variance: Tensor
    active: Tensor
    guides: Tensor  # that took part
    score: Tensor  # 0 for a gene that does not compete
    p: Tensor
    fdr: Tensor  # NaN for a control, and for a gene with no guide
    rank: Tensor  # from 1; the genes without an FDR come last


def both_directions(null: Null) -> Guides:
    """The evidence (2 x contrasts, guides) of guides that have been set against the ``null``."""
    effect = _mirrored(null.effect.nan_to_num())
    precision = null.variance.reciprocal().where(null.effect.isfinite(), 0).repeat_interleave(2, 0)
    return Guides(effect, precision, effect * precision.sqrt() > ACTIVE_SDS)


def rank_against_null(
    guides: Guides, z: Tensor, segments: Segments, apart: Tensor, *, deterministic: bool, correction: Tensor
) -> Ranking:
    """Rank genes by the p-value of their ``z`` (contrasts, 2, genes), and then by the Pareto score of their ``guides``.

    The score alone would favour genes with many guides. The genes ``apart`` (genes,) are scored but not tested.
    ``correction`` (contrasts, genes) is what was taken off their effects for GC content and copy number.
    """
    genes, sizes = pool_by_gene(guides, segments), segments.sum(guides.precision > 0)
    scores = Contest(genes, "deterministic" if deterministic else "erf", mirrored=True).scores().nan_to_num_()
    tested = ~apart & (sizes > 0)
    z = beyond_drift(z.flatten(0, 1), segments.sum(guides.effect) / sizes, _mirrored(correction), tested)
    p = torch.special.ndtr(-z).nan_to_num_(1).clamp_(min=SMALLEST_P)
    rank, fdr = ranks_by([p, -scores, -genes.effect], tested), _fdr(p.where(tested, torch.nan))
    return Ranking(
        effect=genes.effect,
        variance=genes.variance,
        active=genes.active,
        guides=sizes,
        score=scores,
        p=p,
        fdr=fdr,
        rank=rank,
    )


def _fdr(p: Tensor) -> Tensor:
    """Benjamini-Hochberg within each direction, but never below Simes's p for both directions together.

    Two directions are two chances, so a screen in which nothing happens would otherwise have hits twice as often.
    """
    together = adjust(p.reshape(-1, 2 * p.shape[1])).nan_to_num_(1).amin(1, keepdim=True)
    return adjust(p).maximum(together.repeat_interleave(2, 0))


def _mirrored(values: Tensor) -> Tensor:
    return torch.stack([values, -values], 1).flatten(0, 1)


def rank_as_published(
    guides: Guides,
    gene: Tensor,
    segments: Segments,
    control: Tensor,
    *,
    program: bool = False,
    deterministic: bool = False,
    null_from_controls: bool = False,
    idle_effect: Tensor | None = None,
    draws: int = 16_384,
    seed: int = 0,
) -> Ranking:
    """Rank genes by the Pareto score of the paper, or of its ``program``, and test that score against pseudo-genes.

    ``gene`` (guides,) numbers the genes, ``segments`` lays them out, and ``control`` (genes,) marks those that are
    scored but not tested. ``idle_effect`` (rows, genes) stands for the effect of a gene with no active guide.
    """
    genes, sizes = pool_by_gene(guides, segments, program), segments.sum(guides.precision > 0)
    rule: Rule = "deterministic" if deterministic else "tanh" if program else "erf"
    contest = Contest(genes, rule, fewest_active=1)
    scores = contest.scores()
    tested = ~control & (sizes > 0)

    scorer = contest.scorer(guides, max(int(sizes.max()), 1))
    z = Guides(*(part[::2] for part in guides)).z()
    neutral = neutral_genes(z, segments)
    if null_from_controls:
        correlation = correlation_beside_controls(z.where(control[gene], torch.nan), neutral, segments)
    else:
        correlation, against = neutral.correlation, _mirrored(neutral.z)
        guides = _only(guides, ~take(adjust(torch.special.ndtr(against)) <= CONTRARY_FDR, gene))
    null = partial(
        p_values,
        scores,
        score=scorer,
        correlation=correlation.repeat_interleave(2, 0),
        active_only=program,
        controls=control[gene] if null_from_controls else None,
        seed=seed,
    )
    first = null(sizes * tested, guides=guides, draws=draws // 4).where(tested, torch.nan)
    # Controls keep the null as wide as it was, so with them every hit can leave.
    clear = adjust(first) <= CLEAR_HIT if null_from_controls else _clear_hits(first, sizes)
    p = null(sizes, guides=_only(guides, ~take(clear, gene)), draws=draws)

    effect = genes.effect if idle_effect is None else genes.effect.where(genes.active > 0, idle_effect)
    return Ranking(
        effect=effect,
        variance=genes.variance,
        active=genes.active,
        guides=sizes,
        score=scores.nan_to_num(),
        p=p,
        fdr=adjust(p.where(tested, torch.nan)),
        rank=ranks_by([-scores.nan_to_num(-1), -effect], tested),
    )


def _clear_hits(p: Tensor, sizes: Tensor) -> Tensor:
    fdr = adjust(p)
    pairs = (fdr <= CLEAR_PAIR) & (sizes == 2)
    likely = (fdr <= CLEAR_HIT) | (pairs & (pairs.sum(1, keepdim=True) >= MANY_PAIRS))
    best = likely & (p <= quantile(p, CLEAR_SHARE)[:, None])
    return best | (adjust(p, "bonferroni") <= CLEAR_HIT)


def _only(guides: Guides, kept: Tensor) -> Guides:
    return Guides(*(part * kept for part in guides))


def ranks_by(keys: list[Tensor], listed: Tensor) -> Tensor:
    """Ranks from 1 by rising ``keys`` (rows, n), each breaking the ties of those before; ``listed`` ones first.

    >>> ranks_by([torch.tensor([[0.0, 1, 1, 1]]), torch.tensor([[0.0, 5, 2, 5]])], torch.tensor([[0, 1, 1, 1]]) > 0)
    tensor([[4, 2, 1, 3]])
    """
    count = listed.shape[1]
    places = torch.arange(count, dtype=torch.int32, device=listed.device)
    rank = places.long().expand_as(listed)
    for key in [*keys[:0:-1], keys[0].where(listed, torch.inf)]:  # a radix sort, from the last key to the first
        rising, order = sort_with(key.double(), places)
        level = torch.nn.functional.pad(rising[:, 1:] != rising[:, :-1], (1, 0)).cumsum(1)
        order = order.long()
        order = order.gather(1, sort_with(level * count + rank.gather(1, order), places)[1].long())
        rank = torch.empty_like(order).scatter_(1, order, places.long().expand_as(order))
    return rank + 1


def list_overlap(rank: Tensor, opposite: Tensor, listed: Tensor) -> Tensor:
    """What HiTSelect's application prints as an FDR, though it counts no false hits.

    It is the least, over all r from a gene's ``rank`` down, of 1/G + (genes in the top r of both this ranking and
    the ``opposite`` one) / r, where G counts the ``listed`` genes. All are (rows, genes).
    """
    both = torch.zeros_like(rank).scatter_add_(1, torch.maximum(rank, opposite) - 1, listed.long()).cumsum(1)
    r = torch.arange(1, rank.shape[1] + 1, dtype=torch.float64, device=rank.device)
    count = listed.sum(1, keepdim=True).double()
    share = (both / r + 1 / count).masked_fill_(r > count, 1).clamp_(max=1)
    return share.flip(1).cummin(1).values.flip(1).gather(1, rank - 1)
