"""From read counts to each guide's log effect in a contrast.

A contrast is a weighted sum of the log counts of groups of replicates: -1 times the controls' and +1 times the treated
samples', or whatever least squares asks of a design matrix. Counts are float64 (contrasts, groups, replicates, guides),
with NaN for a missing count or a replicate that is not there. Group 0 holds the controls, and group 1 the treated.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.pooled.gc_bias import shift_by_gc
from hcs_torch.ops.pooled.gene_mixture import near_peak, peak
from hcs_torch.ops.pooled.replicates import Replicates, lone_effects, weigh_replicates
from hcs_torch.ops.pooled.slopes import robust_slope
from hcs_torch.ops.segments import Segments, take
from hcs_torch.ops.sort import median, quantile, robust_sd, sort

RAREST = 0.1  # this share of the guides has too few reads in the controls to help set the size factors
NEAR_PEAK = 3.0  # widths of the peak of the gene effects: about 2 sd, so nearly all neutral genes and few hits
FEWEST_FOR_PEAK = 30  # genes; the peak of fewer is less sure than their median guide
LEEWAY = 0.08  # of a needed gene's loss in the vehicle: by about so much, a drug's slowing differs from gene to gene
LOG_VARIANCE_ERROR = 2.33  # of a squared MAD, times the root of the number of values
SURE = 1.0  # standard errors by which the scarce guides must be noisier, before a bottleneck is believed


class GuideLibrary(NamedTuple):
    """The guides, and what is known of their genes."""

    gene: Tensor  # (guides,) numbered from 0 without gaps
    genes: Segments
    pools: list[Tensor]  # the guides of each sub-pool, which has a depth of its own
    control: Tensor  # bool (genes,) named as doing nothing
    apart: Tensor  # bool (genes,) scored but not tested: the controls, and pairs of genes
    essential: Tensor  # bool (genes,) known to be needed by every cell
    gc: Tensor | None = None  # (guides,) the share of G and C; NaN for a guide without a sequence


class Effects(NamedTuple):
    """The guides (contrasts, guides) of each contrast."""

    control: Tensor  # the weighted mean of the normalised counts, as is the next
    treated: Tensor
    effect: Tensor  # NaN for a guide with no read in any group, or no count in one
    level: Tensor  # the log count that the treated would have without the effect
    sampling: Tensor  # the variance from sampling reads or cells alone
    thinning: Tensor  # how many times the usual variance it has, for the replicates that it lacks
    replicate_excess: Tensor  # (contrasts, replicates, guides) a treated sample's log count less their mean's
    lone: Tensor  # see :func:`lone_effects`: where it is not 0, that replicate of that gene was left out
    growth: Tensor  # (contrasts,) see :func:`relative_growth`; NaN without initial samples
    leeway: Tensor  # (contrasts, genes) the variance that allowing for growth adds to a gene's effect
    pseudo_count: Tensor  # (contrasts, 1) the largest of any sub-pool
    gc_shift: Tensor  # what was taken off the effect for the guide's GC content


def guide_effects(
    counts: Tensor, coefficients: Tensor, library: GuideLibrary, *, initial: Tensor | None = None
) -> tuple[Effects, Replicates]:
    """Σ ``coefficients`` x ln(m + a), where m is a group's mean of normalised counts, weighted by their noise.

    The pseudo-count a is the most of 1, one read of the shallowest group, and the reads of one cell. Less would bias
    the scarce guides' ratios, and so make hits of genes whose guides are all scarce, as essential genes' are.

    In a contrast that is ``initial`` (contrasts,), group 2 is from before the selection and coefficients are fitted.
    """
    counts = counts.masked_fill(counts.nansum((1, 2), keepdim=True) == 0, torch.nan)
    factors = by_pool(size_factors, library.pools, counts)
    counts = counts / factors
    one_read = factors.reciprocal().nanmean((1, 2), keepdim=True).clamp_(min=1)
    logs = (counts + one_read).log_()
    replicates = weigh_replicates(logs, library.genes, library.essential)
    lone = lone_effects(logs, replicates.weight, coefficients, library.genes)
    used = counts.isfinite() & ~take((lone > 0).flatten(0, 2), library.gene).view_as(counts)
    means, read_size = _group_means(counts, factors, replicates.weight[..., None] * used)
    unused = (replicates.weight.sum(2) == 0)[..., None]
    means, read_size = means.masked_fill_(unused, 0), read_size.masked_fill_(unused, 0)

    # The same for all guides of a sub-pool, whichever of their replicates count: it shifts the effects of scarce ones.
    pseudo = (replicates.weight[..., None].square() / factors).nansum(2).amax(1).clamp_(min=1)
    rough = ((means + pseudo[:, None]).log_() * coefficients[..., None]).sum(1)
    bulk = take(near_peak(library.genes.mean(_level_pools(rough, library)), NEAR_PEAK), library.gene)
    per_cell = by_pool(reads_per_cell, library.pools, rough.where(bulk, torch.nan), means[:, 0] + pseudo)
    pseudo = pseudo.maximum(per_cell)
    group_logs = (means + pseudo[:, None]).log_()

    growth, leeway = torch.full_like(coefficients[:, 0], torch.nan), torch.zeros_like(lone[:, 0, 0])
    if initial is not None:
        coefficients, growth, leeway = _allow_for_growth(group_logs, coefficients, initial, library)
    effect = (group_logs * coefficients[..., None]).sum(1)
    level = group_logs[:, 1] - effect
    effect, gc_shift = _level_pools(effect, library), torch.zeros_like(effect)
    if library.gc is not None:
        gc_shift = shift_by_gc(effect, library.gc, library.gene, library.genes)
        effect, level = _level_pools(effect - gc_shift, library), level + gc_shift
    sampling = (read_size * coefficients[..., None].square()).sum(1).maximum(per_cell) / level.exp()
    excess = (counts[:, 1] + pseudo[:, None]).log_().sub_(group_logs[:, 1:2])
    effects = Effects(
        control=means[:, 0],
        treated=means[:, 1],
        effect=effect,
        level=level,
        sampling=sampling,
        thinning=_thinning(replicates.weight, used, coefficients),
        replicate_excess=excess,
        lone=lone,
        growth=growth,
        leeway=leeway,
        pseudo_count=pseudo.amax(1, keepdim=True),
        gc_shift=gc_shift,
    )
    return effects, replicates


def by_pool(measure: Callable[..., Tensor], pools: list[Tensor], *values: Tensor) -> Tensor:
    """The ``measure`` (..., 1) of ``values`` (..., guides) in each sub-pool, in a shape that broadcasts to theirs."""
    if len(pools) < 2:
        return measure(*values)
    measured = torch.empty_like(values[0])
    for members in pools:
        measured[..., members] = measure(*(part[..., members] for part in values))
    return measured


def _level_pools(effect: Tensor, library: GuideLibrary) -> Tensor:
    """Bring the neutral genes of every sub-pool to 0: in one that is rich in hits, the median guide is not."""
    for members in library.pools if len(library.pools) > 1 else ():
        inside = torch.full_like(effect, torch.nan).index_copy_(1, members, effect[:, members])
        means = library.genes.mean(inside)
        middle = median(means.where(near_peak(means, NEAR_PEAK), torch.nan))[:, None]  # the peak itself is far noisier
        effect[:, members] -= middle.where(means.isfinite().sum(1, keepdim=True) >= FEWEST_FOR_PEAK, 0)
    return effect


def size_factors(counts: Tensor) -> Tensor:
    """What to divide each sample by (contrasts, groups, replicates, 1), so that the median guide does not change."""
    totals = counts.nansum(3, keepdim=True)
    totals.masked_fill_(totals == 0, torch.nan)
    factors = totals / totals.nanmean((1, 2), keepdim=True)
    logs = (counts / factors).log1p_()
    base = logs[:, :1].nanmean(2, keepdim=True)
    base.masked_fill_(base == 0, torch.nan)
    base.masked_fill_(base < quantile(base, RAREST)[..., None], torch.nan)
    return factors * median(logs.sub_(base)).nan_to_num_().exp_()[..., None]


def _group_means(counts: Tensor, factors: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Each group's weighted mean (contrasts, groups, guides), and how much of it one read makes."""
    weight /= weight.sum(2, keepdim=True)
    return (counts.nan_to_num() * weight).sum(2), (weight.square_() / factors.nan_to_num(1)).sum(2)


def _thinning(weight: Tensor, used: Tensor, coefficients: Tensor) -> Tensor:
    """The variance (contrasts, guides) of an effect from the ``used`` counts, over that of one from all replicates."""
    of_group = (weight.square().sum(2) * coefficients.square())[..., None]
    kept = (weight[..., None] * used).sum(2)
    return ((of_group / kept).nansum(1) / of_group.sum(1)).nan_to_num_(1, 1)


def reads_per_cell(effect: Tensor, count: Tensor) -> Tensor:
    """The b (rows, 1) of variance = a + b / ``count``, from each ``effect`` (rows, guides) that is not NaN.

    Where few cells carried each guide at some stage, b is the number of reads that one of them gave rise to. The
    line runs through the scarcest quarter of the guides and the richer half. It is flat if chance explains its slope.
    """
    effect, count = effect.float(), count.float().masked_fill(effect.isnan(), torch.nan)
    rising, size = sort(count), count.isfinite().sum(1, keepdim=True)
    scarce, low, middle, rich = (rising.gather(1, size * eighths // 8) for eighths in (1, 2, 4, 6))
    noisy, quiet = (
        robust_sd(effect.where(group, torch.nan)).square_()[:, None] for group in (count <= low, count >= middle)
    )
    sure = (noisy / quiet).log() > SURE * LOG_VARIANCE_ERROR * (4 / size + 2 / size).sqrt()
    return ((noisy - quiet) / (1 / scarce - 1 / rich)).where(sure & (scarce < rich), 0).double()


def _allow_for_growth(
    logs: Tensor, coefficients: Tensor, initial: Tensor, library: GuideLibrary
) -> tuple[Tensor, Tensor, Tensor]:
    """The coefficients of (treated - initial) - λ (control - initial); λ; and the leeway, as λ fits no gene exactly."""
    vehicle, drug = logs[:, 0] - logs[:, 2], logs[:, 1] - logs[:, 2]
    growth = relative_growth(vehicle, drug, library).where(initial, torch.nan)
    fitted = torch.stack([-growth, torch.ones_like(growth), growth - 1], 1).where(initial[:, None], coefficients[:, :3])
    fitness = library.genes.mean(vehicle)
    leeway = (LEEWAY * (fitness - peak(fitness)[0])).clamp_(max=0).square_().nan_to_num_() * initial[:, None]
    return torch.cat([fitted, coefficients[:, 3:]], 1), growth, leeway


def relative_growth(vehicle: Tensor, drug: Tensor, library: GuideLibrary) -> Tensor:
    """The λ (contrasts,) by which a ``drug`` that slows growth scales each guide's log change in the ``vehicle``.

    Plain regression is biased by noise, which both changes share through the initial sample. So the instrument for
    a guide's change is the mean of its siblings'. Genes far off the line, the drug's own hits, have no say.
    Where the vehicle changes no gene, λ is 1: the plain comparison of drug and vehicle.
    """
    genes, both = library.genes, (vehicle + drug).isfinite()
    sizes = genes.sum(both).to(drug.dtype)
    vehicle, drug = ((part - peak(genes.mean(part))[0]).where(both, 0) for part in (vehicle, drug))
    x, y = genes.sum(vehicle), genes.sum(drug)
    pairs = (sizes * (sizes - 1)).where(sizes > 1, torch.nan)
    xx, xy = (x * x - genes.sum(vehicle * vehicle)) / pairs, (x * y - genes.sum(vehicle * drug)) / pairs
    return robust_slope(x / sizes, y / sizes, xx, xy, sizes.rsqrt())[:, 0]
