"""Which genes stand out from those that do nothing, when nobody says which those are.

The model has two levels, and each is fitted from the other in turn.

* **Guides.** A guide is in the null if its gene looks neutral by its *other* guides. Its own value has no say, so the
  null keeps the skew and the off-target guides of the real thing, but loses the guides of hits, weak ones too. Every
  guide is standardised among null guides about as abundant, and its place among them becomes a normal score.
* **Genes.** The mean scores are a mixture of neutral genes and hits. The mixture says which genes look neutral,
  and its neutral part how much such genes differ, which a gene's z-score allows for.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.multiple_testing import adjust, student_to_normal
from hcs_torch.ops.pooled.abundance_trend import follow_abundance
from hcs_torch.ops.pooled.gene_mixture import fit_mixture, near_peak
from hcs_torch.ops.pooled.guide_effects import LOG_VARIANCE_ERROR, Effects, GuideLibrary, by_pool
from hcs_torch.ops.pooled.local_null import local_null, normal_scores
from hcs_torch.ops.pooled.neutral_genes import correlation_beside_controls, neutral_genes
from hcs_torch.ops.pooled.votes import z_of_votes
from hcs_torch.ops.segments import Segments, take
from hcs_torch.ops.sort import median, robust_sd

ROUNDS = 3  # between the two levels; a fourth changes next to nothing
FIRST_GUESS = 1.0  # widths of the peak of the gene effects. The null grows from so pure a seed, but would not shrink
FEWEST_NULL = 20  # guides; with fewer, all guides are the null
FEWEST_IN_POOL = 100  # null guides; the MAD of fewer is off by over a tenth, and the whole library's serves
UNLIKE_POOL = 3.0  # standard errors by which its variance must differ: a null of its own adds noise
EXTREME_ODDS = 10  # by the normal tail bound; in truth about one neutral guide in 40 has so extreme a sibling
TIED = 0.1  # of the variance of sampling: only guides that have no reads at all differ so little
OFTEN_TIED = 0.35  # of the null guides. Beyond that, the survivors among them would pass for hits if left out of it
MANY_LOST = 0.4  # of the null guides: only a strong selection leaves so many without a read
GENES_PER_FREEDOM = 2  # a spread that is fitted beside hits is as uncertain as a plain one of half the genes

# Where hits are strong and many, genes that do nothing drift their way too, as their guides cut in several places.
# These four keep the calls among known non-essential genes below 1% in the real screens of the benchmarks.
SLIGHT = 0.6  # of the median hit: the genes that move less show how much more drift there is on the hits' side
DRIFT_PER_EXCESS = 4.0  # the sd that is allowed for, over the median size of that excess, whose tail is long
MOST_DRIFT = 0.285  # of the median hit: where half the genes are hits, most slight ones are weak hits
MANY_HITS = 0.08  # share of the genes; fewer hits allow for as much less drift, or skewed noise would pass for it
HIT_FDR = 0.05  # the hits whose median sets the scale, whatever FDR the user then asks for


class Null(NamedTuple):
    """Every guide and gene, set against the null."""

    effect: Tensor  # (rows, guides) less that of null guides about as abundant; NaN for one that takes no part
    variance: Tensor  # (rows, guides)
    z: Tensor  # (rows, 2, genes) for a rise, and for a fall


def against_neutral_genes(effects: Effects, library: GuideLibrary) -> Null:
    """Fit the model to each contrast. The genes that are set apart are scored, but have no say in the null."""
    effect, gene, genes, apart = effects.effect, library.gene, library.genes, library.apart
    present = effect.isfinite()
    eligible, sizes = present & ~apart[gene], genes.sum(present).to(effect.dtype)
    siblings = take(sizes, gene) - 1
    null = take(near_peak(genes.mean(effect).masked_fill_(apart, torch.nan), FIRST_GUESS), gene) & eligible
    between = torch.zeros_like(sizes[:, :1])
    for rounds_left in reversed(range(ROUNDS)):
        null = null.where(null.sum(1, keepdim=True) >= FEWEST_NULL, eligible)
        centred, variance, scores = _standardise(effects, null, library.pools)
        sums = genes.sum(scores)
        means, squares = sums / sizes, genes.sum(scores.square()) - sums.square() / sizes
        mixture = fit_mixture(means.masked_fill(apart, torch.nan), sizes, squares, between)
        if rounds_left:
            by_siblings = mixture.z((take(sums, gene) - scores) / siblings, siblings).nan_to_num_(0, 0, 0)
            null = eligible & mixture.looks_neutral(by_siblings) & ~_has_extreme_sibling(scores, siblings, gene, genes)
            between = mixture.between
    neutral = mixture.shares[:, :1] * ((sizes > 0) & ~apart).sum(1, keepdim=True)
    z = z_of_votes(((scores - mixture.centre) * mixture.within.rsqrt()).where(present, torch.nan), genes)
    z *= (1 + sizes * mixture.between / mixture.within).rsqrt_()[:, None]
    return Null(centred, variance, student_to_normal(z, neutral[..., None] / GENES_PER_FREEDOM))


def _has_extreme_sibling(scores: Tensor, siblings: Tensor, gene: Tensor, genes: Segments) -> Tensor:
    """The ``siblings``' mean hides a hit with just two guides that work, which would keep each other in the null."""
    extreme = (scores.square() > 2 * (EXTREME_ODDS * siblings.clamp(min=1)).log_()).to(torch.int32)
    return take(genes.sum(extreme), gene) > extreme


def against_controls(effects: Effects, library: GuideLibrary) -> Null:
    """As :func:`against_neutral_genes`, where the null is the guides of the named controls.

    The variance of a gene's mean score allows for how much control genes differ, and for how few the controls are.
    """
    effect, genes = effects.effect, library.genes
    null = effect.isfinite() & library.control[library.gene]
    centred, variance, scores = _standardise(effects, null, library.pools)
    z = (centred * variance.rsqrt()).float()
    between = correlation_beside_controls(z.where(null, torch.nan), neutral_genes(z, genes), genes)
    sizes = genes.sum(effect.isfinite()).to(effect.dtype)
    spread = between + (1 - between).clamp_(min=0) / sizes + null.sum(1, keepdim=True).to(effect.dtype).reciprocal_()
    z = z_of_votes(scores.where(effect.isfinite(), torch.nan), genes)
    return Null(centred, variance, z * (sizes * spread).rsqrt_()[:, None])


def _standardise(effects: Effects, null: Tensor, pools: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """The effects less the ``null`` guides' centre, their variances, and their normal scores (0 where absent)."""
    effect, level, least_variance = effects.effect, effects.level, effects.sampling
    centre, variance = _null_by_pool(effect, level, null, pools)
    # Guides without reads are all but tied, and would thin out the others' tails, so a few of them leave the null.
    tied = null & (variance < TIED * least_variance)
    variance, abundance = (variance * effects.thinning).maximum(least_variance), _at_one_depth(level, pools)
    centred, variance = follow_abundance(effect - centre, variance, abundance, null & ~tied)
    selected = _share(tied, null) > OFTEN_TIED
    selected |= _share(_without_reads(effect + level, null), null) > MANY_LOST
    if not bool(selected.any()):
        return centred, variance, normal_scores(centred * variance.rsqrt(), null & ~tied).nan_to_num_()
    # After a strong selection they stay. A MAD then leaps between 0 and the gap to the survivors, so one scale serves
    # all guides, and a score is bounded only by the noise of sampling.
    variance = variance.where(~selected, median(variance.where(null, torch.nan))[:, None])
    resolution = variance.minimum(least_variance.nanmean(1, keepdim=True)).where(selected, variance)
    scores = normal_scores(centred * variance.rsqrt(), null & (selected | ~tied), centred.abs() * resolution.rsqrt())
    return centred, variance, scores.nan_to_num_()


def _null_by_pool(effect: Tensor, level: Tensor, null: Tensor, pools: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Each sub-pool had its own number of cells and of reads, so one whose noise differs gets its own null."""
    centre, variance = local_null(effect, level, null)
    for members in pools if len(pools) > 1 else ():
        z = ((effect[:, members] - centre[:, members]) * variance[:, members].rsqrt()).where(
            null[:, members], torch.nan
        )
        count = null[:, members].sum(1, keepdim=True)
        differs = robust_sd(z)[:, None].square_().log_().abs_() * count.sqrt() > UNLIKE_POOL * LOG_VARIANCE_ERROR
        enough = differs & (count >= FEWEST_IN_POOL)
        own = local_null(effect[:, members], level[:, members], null[:, members])
        for whole, part in zip((centre, variance), own, strict=True):
            whole[:, members] = part.where(enough, whole[:, members])
    return centre, variance


def _at_one_depth(level: Tensor, pools: list[Tensor]) -> Tensor:
    """``level`` as if all sub-pools were as deep, so that a trend within them does not set them apart."""
    if len(pools) < 2:
        return level
    return level - by_pool(lambda part: median(part)[:, None], pools, level) + median(level)[:, None]


def _share(marked: Tensor, null: Tensor) -> Tensor:
    return marked.sum(1, keepdim=True).double() / null.sum(1, keepdim=True)


def _without_reads(log_count: Tensor, null: Tensor) -> Tensor:
    """The ``null`` guides that have the lowest ``log_count`` (rows, guides)."""
    log_count = log_count.where(null, torch.inf)
    return log_count <= log_count.amin(1, keepdim=True) + 1e-6


def beyond_drift(z: Tensor, effect: Tensor, correction: Tensor, tested: Tensor) -> Tensor:
    """The lesser of a gene's ``z`` (rows, genes) for a rise, and its mean ``effect`` in sd of the neutral genes' drift.

    A gene is then a hit only if it is both sure and sizeable. Where slight effects are no commoner on the hits' side
    than on the other, there is no drift, and ``z`` stands. The ``correction`` of the effects does not remove the cuts
    at other loci that cause the drift. So the drift is measured without it, and a gene must exceed it either way.
    """
    hits = adjust(torch.special.ndtr(-z).where(tested, torch.nan)) <= HIT_FDR

    def centred(values: Tensor) -> Tensor:
        return values - median(values.where(tested & (z.abs() < 2), torch.nan)).nan_to_num_()[:, None]

    effect, raw = centred(effect), centred(effect + correction)
    usual_hit = median(effect.where(hits, torch.nan))[:, None]
    with_hits = median(raw.where(tested & (raw > 0) & (raw < SLIGHT * usual_hit), torch.nan))[:, None]
    against = median(raw.where(tested & (raw < 0) & (z > -3), torch.nan)).nan_to_num_()[:, None]
    drift = (DRIFT_PER_EXCESS * (with_hits.square() - against.square()).sqrt()).minimum(MOST_DRIFT * usual_hit)
    drift *= (hits.sum(1, keepdim=True) / tested.sum(1, keepdim=True) / MANY_HITS).clamp_(max=1)
    return z.minimum((effect.minimum(raw) / drift).clamp_(min=0)).where(drift > 0, z)
