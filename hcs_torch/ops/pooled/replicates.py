"""How much each replicate counts: by its noise, unless it is in the wrong group, or alone in showing an effect.

Log counts are (contrasts, groups, replicates, guides), with NaN for a missing count or a replicate that is not there.
Group 0 holds the controls, and group 1 the treated samples.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.pooled.gene_mixture import peak
from hcs_torch.ops.segments import Segments
from hcs_torch.ops.sort import median

LEAST_NOISE = 0.1  # of the variance between the groups' guides: a replicate that is quieter still adds no more
USELESS = 10.0  # times the noise variance of the best replicate: such a one adds a tenth at best, and outliers
UNRELATED, RELATED = 0.2, 0.6  # correlations of log counts: as of a column sorted by itself, and as is usual
MISPLACED = 0.35  # of the way from the other group to its own; a sample that gets no further belongs to the other
NEAR = 0.5  # of the squared distance between the groups: a sample that is further from the other one is not of it
UNDER_WAY = 0.15  # of the groups' difference: controls that already show so much of it are not from the start
CLEAR_AXIS = 6.0  # standard errors by which the groups' genes must differ, before a sample is placed between them
FEWEST_ESSENTIAL, ESSENTIAL_DROP = 10, -0.3  # so many always-essential genes, that far down, vouch for a selection
MOST_DEPARTURE = 1.0  # ln. A guide counts as no further from its replicates: a lone effect is of the whole gene
LONE_SDS, LONE_TIMES = 2.5, 2.5  # a lone effect differs from the other replicates' by so many sd, and is so much larger


class Replicates(NamedTuple):
    """What was found of each sample: (contrasts, groups, replicates)."""

    noise: Tensor  # the variance of its log counts about the truth; NaN without a replicate
    weight: Tensor  # in its group's mean
    misplaced: Tensor  # bool: its genes look like those of the other group


def weigh_replicates(logs: Tensor, genes: Segments, essential: Tensor) -> Replicates:
    """Weigh the replicates of each group by the inverse of their noise. ``essential`` (genes,) marks known genes."""
    there = logs.isfinite().any(3)
    within, between, means = _covariances(logs.flatten(1, 2), genes)
    unrelated = _unrelated(there, within)
    # Among three or more, a failed replicate is known without the other group, and would blur what a swap shows.
    failed = unrelated | (_beside_best(_noise(there, within)) > USELESS) & (there.sum(2, keepdim=True) > 2)
    misplaced, swapped = _misplaced(there, there & ~failed, _GeneProfiles(between, means), essential)
    noise = _noise(there & ~swapped, within)
    times = _beside_best(noise.masked_fill(unrelated, torch.nan))
    weight = times.reciprocal().nan_to_num_(1).where(there & ~swapped & ~unrelated & ~(times > USELESS), 0)
    return Replicates(noise, (weight / weight.sum(2, keepdim=True)).nan_to_num_(), misplaced)


def _beside_best(noise: Tensor) -> Tensor:
    return noise / noise.nan_to_num(torch.inf).amin(2, keepdim=True)


def _unrelated(there: Tensor, within: Tensor) -> Tensor:
    """The samples that lack the library's pattern of common and scarce guides, which both groups otherwise show."""
    itself, partners, opposite = _others(there)

    def correlation(one: Tensor, other: Tensor) -> Tensor:
        return _product(one, within, other) * (_product(one, within, one) * _product(other, within, other)).rsqrt_()

    lacks = ~(torch.maximum(correlation(itself, partners), correlation(itself, opposite)) >= UNRELATED)
    return (lacks & (correlation(partners, opposite) > RELATED)).view_as(there) & there


def _covariances(logs: Tensor, genes: Segments) -> tuple[Tensor, Tensor, Tensor]:
    """The samples' covariances (contrasts, samples, samples) within genes and between them, and their gene means.

    That between genes is of different guides of one gene, so no noise of single guides enters it.
    """
    there = logs.isfinite()
    complete = (there | ~there.any(2, keepdim=True)).all(1)
    logs = logs.nan_to_num().mul_(complete[:, None])
    sizes = genes.sum(complete).to(logs.dtype)[:, None]
    logs -= logs.sum(2, keepdim=True) / sizes.sum(2, keepdim=True).clamp(min=1) * complete[:, None]
    means = genes.sum(logs.flatten(0, 1)).unflatten(0, logs.shape[:2]) / sizes.clamp(min=1)
    freedom = (sizes - 1).clamp_(min=0).sum(2, keepdim=True)
    total = logs @ logs.mT
    within = (total - (means * sizes) @ means.mT) / freedom
    several = sizes > 1
    count = several.sum(2, keepdim=True)
    between = ((means * several) @ means.mT - within * (several / sizes.clamp(min=1)).sum(2, keepdim=True)) / count
    within = within.where(freedom > 0, total / sizes.sum(2, keepdim=True))
    return within, between, means.where(several, torch.nan)


def _others(members: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each sample, weights (contrasts, samples, samples) that give it, the mean of the other ``members`` of its
    group (NaN if there is none), and the mean of the treated for a control, or else of the controls.
    """
    groups, replicates = members.shape[1:]
    group = torch.arange(groups * replicates, device=members.device) // replicates
    itself = torch.eye(len(group), dtype=torch.float64, device=members.device)
    members = members.flatten(1)[:, None].double()
    partners, opposite = members * (group[:, None] == group) * (1 - itself), members * ((group == 0)[:, None] == group)
    return itself, partners / partners.sum(2, keepdim=True), opposite / opposite.sum(2, keepdim=True)


def _product(one: Tensor, covariance: Tensor, other: Tensor) -> Tensor:
    return ((one @ covariance) * other).sum(2)


def _noise(members: Tensor, within: Tensor) -> Tensor:
    """Each replicate's own variance, by Grubbs's three-cornered hat: var(a) = cov(a - b, a - c).

    With three replicates or more, all three corners are replicates. With two, the other group is the third.
    """
    itself, partners, opposite = _others(members)
    count = (partners > 0).sum(2)
    apart = _product(itself - partners, within, itself - partners)
    spread = (partners * within.diagonal(dim1=1, dim2=2)[:, None]).sum(2) - _product(partners, within, partners)
    noise = (apart - spread / (count - 1)).where(count > 1, _product(itself - partners, within, itself - opposite))
    across = _product(itself - opposite, within, itself - opposite).view_as(members).where(members, torch.inf)
    noise = noise.view_as(members).maximum(LEAST_NOISE * across.amin(2, keepdim=True))
    return noise.clamp_(min=1e-6).where(members, torch.nan)


class _GeneProfiles:
    """Sums of samples, as weights (contrasts, sums, samples), compared by what the guides of a gene agree on."""

    def __init__(self, between: Tensor, means: Tensor) -> None:
        self.between, self.means, known = between, means, means.nan_to_num()
        self.count = means[:, :1].isfinite().sum(2)
        self.observed = known @ known.mT / self.count[..., None]

    def length(self, axis: Tensor) -> Tensor:
        """The variance between genes along ``axis``; NaN unless it is clearly more than noise."""
        length, scatter = _product(axis, self.between, axis), _product(axis, self.observed, axis)
        return length.where(length > CLEAR_AXIS * scatter * (2 / self.count.double()).sqrt(), torch.nan)

    def place(self, sample: Tensor, axis: Tensor) -> tuple[Tensor, Tensor]:
        """How far ``sample`` lies along ``axis``, as a share of its length, and the standard error of that."""
        error = (_product(sample, self.observed, sample) * _product(axis, self.observed, axis) / self.count).sqrt()
        length = self.length(axis)
        return _product(sample, self.between, axis) / length, error / length


def _misplaced(there: Tensor, sound: Tensor, profiles: _GeneProfiles, essential: Tensor) -> tuple[Tensor, Tensor]:
    """The samples whose genes look like the ``sound`` ones of the other group, and those that are surely at fault.

    One of two replicates may lack an effect because it was swapped, or because the other has an artefact. The fault
    is its own if it is outvoted; if it is a control whose genes differ more than its replicates' do, as selection
    makes them; or if it is a treated sample and such a control, or the always-essential genes, show the selection.
    """
    itself, partners, opposite = _others(sound)
    place, error = profiles.place(itself - opposite, partners - opposite)
    misplaced = (place + error < MISPLACED).view_as(there) & there
    misplaced[:, 2:] = False

    outvoted = 2 * misplaced.sum(2, keepdim=True) < there.sum(2, keepdim=True)
    unevenness = profiles.between.diagonal(dim1=1, dim2=2).view_as(there).where(there, torch.nan)
    uneven = unevenness > unevenness.nanmean(2, keepdim=True)
    drop = ((partners - opposite) @ profiles.means.where(essential, torch.nan).nanmean(2, keepdim=True)).view_as(there)
    vouched = (drop < ESSENTIAL_DROP) & (essential.sum() >= FEWEST_ESSENTIAL)
    swapped = misplaced & outvoted
    of_two = there.sum(2, keepdim=True) == 2
    swapped[:, 0] |= misplaced[:, 0] & uneven[:, 0] & of_two[:, 0]
    swapped[:, 1] |= misplaced[:, 1] & ~uneven[:, 1] & (swapped[:, :1].any(2) & of_two[:, 1] | vouched[:, 1])
    swapped &= (there & ~swapped).any(2, keepdim=True)

    # A control and a treated sample of one batch or donor lean towards each other too. A swapped sample is also near
    # the other group, and the controls that remain show no part of the groups' difference.
    _, partners, opposite = _others(sound & ~swapped)
    axis, offset = opposite - partners, itself - opposite
    misplaced &= (_product(offset, profiles.between, offset) < NEAR * profiles.length(axis)).view_as(there)
    place, error = profiles.place(partners, axis)
    under_way = (place.abs() - 2 * error > UNDER_WAY).view_as(there)
    by_batch = (swapped & under_way)[:, :1].any(2, keepdim=True) & ~outvoted[:, :2].all(1, keepdim=True)
    swapped &= misplaced & ~by_batch
    return swapped.where(swapped.any((1, 2), keepdim=True), misplaced), swapped


def lone_effects(logs: Tensor, weight: Tensor, coefficients: Tensor, genes: Segments) -> Tensor:
    """By how many sd (contrasts, groups, replicates, genes) a replicate stands out, if an effect rests on it; else 0.

    ``weight`` (contrasts, groups, replicates) is each replicate's in its group, and ``coefficients`` (contrasts,
    groups) each group's in the effect. The yardstick is how much replicates differ among the guides of one gene.
    """
    weight, coefficients = weight[..., None], coefficients[..., None, None]
    shares = logs.isfinite() * weight
    shares /= shares.sum(2, keepdim=True)
    departures = (logs - (logs * shares).nansum(2, keepdim=True)).flatten(0, 2)
    excess, error = _gene_means(departures, genes)
    bounded, bounded_error = _gene_means(departures.clamp(-MOST_DEPARTURE, MOST_DEPARTURE), genes)
    distance = (bounded / bounded_error).abs_().nan_to_num_()
    excess, error, distance = (part.unflatten(0, logs.shape[:3]) for part in (excess, error, distance))
    parts = logs.exp().mul_(shares).nan_to_num_()
    pooled = parts.sum(2, keepdim=True)  # counts are averaged, not their logarithms
    effect = genes.mean((pooled.log() * coefficients).where(coefficients != 0, 0).sum((1, 2)))
    effect = (effect - peak(effect)[0])[:, None, None]
    by_leaving_out = (
        parts.div_(pooled).neg_().add_(1).div_(1 - shares).log_().nan_to_num_(torch.nan, torch.nan, torch.nan)
    )
    by_leaving_out = genes.mean(by_leaving_out.flatten(0, 2))
    without = effect + (by_leaving_out - median(by_leaving_out)[:, None]).view_as(excess) * coefficients
    alone = effect + excess * coefficients
    count = (weight > 0).sum(2, keepdim=True)

    lone = (distance > LONE_SDS) & (weight > 0) & (without * alone.sign() * LONE_TIMES < alone.abs())
    # Leaving one out must not make an effect: a control and a treated sample of one batch may stand out together.
    lone &= without.abs() < effect.abs()
    # Of two, one goes only if that unmakes a possible hit: nothing says that the other is right.
    lone &= (count > 2) | (count == 2) & (effect.abs() > LONE_SDS * error)
    strongest = alone.abs().where(lone, 0)
    return distance.where(lone & (strongest == strongest.amax(2, keepdim=True)), 0)


def _gene_means(values: Tensor, genes: Segments) -> tuple[Tensor, Tensor]:
    """The means (rows, genes) of ``values`` from their peak, and their errors by the variance within all genes."""
    sizes = genes.sum(values.isfinite()).to(values.dtype)
    means = genes.sum(values.nan_to_num()) / sizes
    squares = values.square().nansum(1, keepdim=True) - (means.square() * sizes).nansum(1, keepdim=True)
    variance = squares / (sizes - 1).clamp_(min=0).sum(1, keepdim=True)
    return means - peak(means)[0], (variance / sizes).sqrt_()
