"""How much each replicate counts: by its noise, unless it is in the wrong group, or alone in showing an effect.

Log counts are (contrasts, groups, replicates, guides), with NaN for a missing count or a replicate that is not there.
Group 0 holds the controls, and group 1 the treated samples.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.pooled.gene_mixture import peak
from hcs_torch.ops.segments import Segments

LEAST_NOISE = 0.1  # of the variance between the groups' guides: a replicate that is quieter still adds no more
USELESS = 10.0  # times the noise variance of the best replicate: such a one adds a tenth at best, and outliers
MISPLACED = 0.35  # of the way from the other group to its own; a sample that gets no further belongs to the other
CLEAR_AXIS = 6.0  # standard errors by which the groups' genes must differ, before a sample is placed between them
FEWEST_ESSENTIAL, ESSENTIAL_DROP = 10, -0.3  # so many always-essential genes, that far down, vouch for a selection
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
    misplaced, swapped = _misplaced(there, between, means, essential)
    kept = there & ~swapped
    noise = _noise(kept, within)
    best = noise.nan_to_num(torch.inf).amin(2, keepdim=True)
    weight = (best / noise).nan_to_num_(1).where(kept & ~(noise > USELESS * best), 0)
    return Replicates(noise, (weight / weight.sum(2, keepdim=True)).nan_to_num_(), misplaced)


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


def _misplaced(there: Tensor, between: Tensor, means: Tensor, essential: Tensor) -> tuple[Tensor, Tensor]:
    """The samples whose genes look like the other group's, and those of them that are surely the ones at fault.

    One of two replicates may lack an effect because it was swapped, or because the other has an artefact. The fault
    is its own if it is outvoted; if it is a control whose genes differ more than its replicates' do, as selection
    makes them; or if it is a treated sample and such a control, or the always-essential genes, show the selection.
    """
    itself, partners, opposite = _others(there)
    axis, sample = partners - opposite, itself - opposite
    count = means[:, :1].isfinite().sum(2)
    known = means.nan_to_num()
    observed = known @ known.mT / count[..., None]
    length, scatter = _product(axis, between, axis), _product(axis, observed, axis)
    error = (_product(sample, observed, sample) * scatter / count).sqrt()
    clear = length > CLEAR_AXIS * scatter * (2 / count.double()).sqrt()
    misplaced = (clear & (_product(sample, between, axis) + error < MISPLACED * length)).view_as(there) & there
    misplaced[:, 2:] = False

    outvoted = 2 * misplaced.sum(2, keepdim=True) < there.sum(2, keepdim=True)
    unevenness = between.diagonal(dim1=1, dim2=2).view_as(there).where(there, torch.nan)
    uneven = unevenness > unevenness.nanmean(2, keepdim=True)
    drop = (axis @ means.where(essential, torch.nan).nanmean(2, keepdim=True)).view_as(there)
    vouched = (drop < ESSENTIAL_DROP) & (essential.sum() >= FEWEST_ESSENTIAL)
    swapped = misplaced & outvoted
    swapped[:, 0] |= misplaced[:, 0] & uneven[:, 0]
    swapped[:, 1] |= misplaced[:, 1] & ~uneven[:, 1] & (swapped[:, :1].any(2) | vouched[:, 1])
    swapped &= (there & ~swapped).any(2, keepdim=True)
    return swapped.where(swapped.any((1, 2), keepdim=True), misplaced), swapped


def lone_effects(logs: Tensor, weight: Tensor, coefficients: Tensor, genes: Segments) -> Tensor:
    """By how many sd (contrasts, groups, replicates, genes) a replicate stands out, if an effect rests on it; else 0.

    ``weight`` (contrasts, groups, replicates) is each replicate's in its group, and ``coefficients`` (contrasts,
    groups) each group's in the effect. The yardstick is how much replicates differ among the guides of one gene.
    """
    weight, coefficients = weight[..., None], coefficients[..., None, None]
    pooled = (logs * weight).nansum(2, keepdim=True) / (logs.isfinite() * weight).sum(2, keepdim=True)
    effect = genes.mean((pooled * coefficients).where(coefficients != 0, 0).sum((1, 2)))
    effect = (effect - peak(effect)[0])[:, None, None]
    excess, error = (part.unflatten(0, logs.shape[:3]) for part in _gene_means((logs - pooled).flatten(0, 2), genes))
    alone = effect + excess * coefficients
    without = effect - excess * coefficients * weight / (1 - weight)
    distance, count = (excess / error).abs_().nan_to_num_(), (weight > 0).sum(2, keepdim=True)

    lone = (distance > LONE_SDS) & (weight > 0) & (without * alone.sign() * LONE_TIMES < alone.abs())
    outvoted = (count > 2) & (without.abs() < alone.abs())
    # Of two, one goes only if that unmakes a possible hit: nothing says that the other is right.
    unmakes_hit = (count == 2) & (without.abs() < effect.abs()) & (effect.abs() > LONE_SDS * error)
    lone &= outvoted | unmakes_hit
    strongest = alone.abs().where(lone, 0)
    return distance.where(lone & (strongest == strongest.amax(2, keepdim=True)), 0)


def _gene_means(values: Tensor, genes: Segments) -> tuple[Tensor, Tensor]:
    """The means (rows, genes) of ``values`` from their peak, and their errors by the variance within all genes."""
    sizes = genes.sum(values.isfinite()).to(values.dtype)
    means = genes.sum(values.nan_to_num()) / sizes
    squares = values.square().nansum(1, keepdim=True) - (means.square() * sizes).nansum(1, keepdim=True)
    variance = squares / (sizes - 1).clamp_(min=0).sum(1, keepdim=True)
    return means - peak(means)[0], (variance / sizes).sqrt_()
