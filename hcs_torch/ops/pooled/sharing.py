"""Letting many screens of one library inform each other, by empirical Bayes.

A gene's effect in a screen is the common profile of all screens, times that screen's strength, plus something
particular to the screen, plus noise. The particular effects also grow with that strength. They are a mixture of
normal distributions around 0, with fitted weights (Stephens 2017): what a gene's guides agree on stays whole, and
the rest shrinks.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.blocks import budget, in_blocks, split
from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.segments import Segments, take
from hcs_torch.ops.sort import median, quantile

FEWEST_SCREENS = 4
ALIKE, MOST = 0.5, 0.75  # this share of the screens must correlate so well with the rest. Unrelated drugs do not
REAL_PROFILE = 2.0  # times the variance that its guides' disagreement alone would give the common profile
STRONG = 0.5  # of the median strength: weaker screens have no say in the profile, as dividing by it would blow up noise
SPREADS = (0.0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)  # ln: the sd of each part of the mixture, at the median strength
WIDE, LEAST_WEIGHT = 1.0, 1e-5  # a last part, and that of any: so a plain effect stays even in a screen that failed
STEPS, FITTED_SCREENS = 30, 48  # the weights are fitted to so many of the screens
OWN_SIGNAL = 2.0  # times its noise variance: a screen that departs so far, and by more than it shares, is left alone
LIKELY_REAL = 0.05  # FDR, within a screen, of the departures that keep their whole size: a drug's weak effects are few
PRIOR_GUIDES = 4  # how many guides a screen's usual noise counts for, beside that among a gene's own


class Shared(NamedTuple):
    """The effects (screens, genes), and which screens' (screens,) were changed."""

    effects: Tensor
    changed: Tensor


def share_effects(effects: Tensor, guides: Tensor, gene: Tensor, genes: Segments) -> Shared:
    """The posterior means of ``effects`` (screens, genes), given those of the ``guides`` (screens, guides).

    NaN stays NaN. Screens without a common profile, and any that has more of its own than of it, stay as they are.
    """
    unchanged = Shared(effects, effects.new_zeros(len(effects), dtype=torch.bool))
    if len(effects) < FEWEST_SCREENS or not bool(quantile(_agreement(effects), 1 - MOST) >= ALIKE):
        return unchanged
    rough = _median_profile(effects, torch.ones_like(effects[:, :1]))
    strength = (effects * rough).nansum(1, keepdim=True) / (effects.isfinite() * rough.square()).sum(1, keepdim=True)
    strong = strength.where(strength >= STRONG * median(strength[:, 0]), torch.nan)
    profile, guide_profile = _median_profile(effects, strong), _median_profile(guides, strong)
    # Drugs that are set against one vehicle have its noise in common, on which a gene's guides do not agree.
    if not bool(profile.square().mean() > REAL_PROFILE * _noise(guide_profile[None], gene, genes).nanmean()):
        return unchanged

    def departures(rows: slice) -> tuple[Tensor, Tensor, Tensor]:
        """From the common profile; their noise; and their likelihood in each part of the mixture."""
        observed = effects[rows] - strength[rows] * profile
        noise = _noise(guides[rows] - strength[rows] * guide_profile, gene, genes)
        total = noise[:, None] + _prior_variances(strength[rows])
        return observed, noise, (observed[:, None].square() / (-2 * total) - total.log() / 2).softmax(1)

    weights = _mixture_weights(departures(slice(None, None, -(-len(effects) // FITTED_SCREENS)))[2])

    def of_block(rows: slice) -> tuple[Tensor, Tensor]:
        observed, noise, chances = departures(rows)
        chances, prior, common = chances.mul_(weights), _prior_variances(strength[rows]), strength[rows] * profile
        particular = observed * (chances * prior / (prior + noise[:, None])).sum(1) / chances.sum(1)
        p = 2 * torch.special.ndtr(-observed.abs() * noise.rsqrt())
        particular = observed.where(adjust(p) <= LIKELY_REAL, particular)
        energy = (observed.square() - noise).nanmean(1)
        changed = (energy < common.square().mean(1)) | (energy < OWN_SIGNAL * noise.nanmean(1))
        return (common + particular).where(changed[:, None], effects[rows]), changed

    # The residuals of the guides, and three copies of each gene's chances in the parts of the mixture.
    bytes_each = 8 * (4 * guides.shape[1] + 3 * len(SPREADS) * effects.shape[1])
    blocks = in_blocks(of_block, len(effects), bytes_each, effects.device, "Sharing among contrasts")
    return Shared(*map(torch.cat, zip(*blocks, strict=True)))


def _agreement(effects: Tensor) -> Tensor:
    """The correlation of each screen with the mean of the others."""
    centred = (effects - effects.nanmean(1, keepdim=True)).nan_to_num_()
    return torch.nn.functional.cosine_similarity(centred, centred.sum(0) - centred)


def _median_profile(values: Tensor, strength: Tensor) -> Tensor:
    """The median (columns,) over the screens of ``values`` (screens, columns) per unit of ``strength``, NaN aside."""
    blocks = split(values.shape[1], 24 * len(values), budget(values.device))
    return torch.cat([median((values[:, block] / strength).T) for block in blocks]).nan_to_num_()


def _noise(residuals: Tensor, gene: Tensor, genes: Segments) -> Tensor:
    """The variance (screens, genes) of a gene's mean, from how much its guides' ``residuals`` disagree."""
    sizes = genes.sum(residuals.isfinite())
    freedom = (sizes - 1).clamp_(min=0)
    squares = genes.sum((residuals - take(genes.mean(residuals), gene)).square_().nan_to_num_())
    usual = squares.sum(1, keepdim=True) / freedom.sum(1, keepdim=True)
    usual = usual.where(usual.isfinite(), residuals.square().nanmean(1, keepdim=True)).clamp_(min=1e-6)
    return ((squares + PRIOR_GUIDES * usual) / (freedom + PRIOR_GUIDES) / sizes).where(sizes > 0, torch.nan)


def _prior_variances(strength: Tensor) -> Tensor:
    """Of each part of the mixture (screens, parts, 1)."""
    spreads = torch.tensor(SPREADS, dtype=strength.dtype, device=strength.device) * strength
    return torch.nn.functional.pad(spreads, (0, 1), value=WIDE).square_()[..., None]


def _mixture_weights(likelihood: Tensor) -> Tensor:
    """The weights (parts, 1) that make ``likelihood`` (screens, parts, genes) largest, NaN aside."""
    likelihood = likelihood.transpose(0, 1).flatten(1).nan_to_num_(1)
    weights = torch.ones_like(likelihood[:, :1])
    for _ in range(STEPS):
        weights = weights * (likelihood @ (weights.T @ likelihood).reciprocal_().T) / likelihood.shape[1]
    return weights.clamp_(min=LEAST_WEIGHT)
