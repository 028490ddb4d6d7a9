"""The genes of a screen as a mixture: a normal distribution of neutral ones (Efron 2004), and hits of several sizes."""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.sort import sort

PEAK = 0.25  # at least this share of the genes do nothing, and they lie closer together than hits do
RIVAL_PEAK = 1.3  # times the narrowest peak's width. Of two such, the upper is neutral: most hits are losses
HIT_SIZES = (1.5, 2.5, 4.0, 6.5, 11.0)  # in sd of a neutral gene, up and down
HIT_SPREAD = 0.25  # the sd of the hits of one size, as a share of it: neighbouring sizes then overlap
QUANTILES, STEPS = 512, 30  # the mixture is fitted to so many quantiles of the genes, in so many steps
PRIOR_NEUTRAL = 20  # genes added to the neutral part, so that chance bumps of a small library are not taken for hits
WEAK_DOUBT = 1.5  # standard errors that come off the share of the weakest hits at each step: they pass for drift
SKEW_DOUBT = 2.0  # standard errors by which one flank must be narrower, before it alone sets the neutral width
LOOKS_NEUTRAL = 0.9  # a gene's chance of being neutral, over that of the likeliest gene


class Mixture(NamedTuple):
    """The genes' mean scores. That of a neutral gene of k guides has the variance between + within / k."""

    centre: Tensor  # (rows, 1), as are the next two
    between: Tensor
    within: Tensor
    shares: Tensor  # (rows, parts) of the genes: the neutral ones, then the hits of each size, up and then down

    def z(self, means: Tensor, sizes: Tensor) -> Tensor:
        """How many sd of a neutral gene of as many guides the ``means`` (rows, n) lie above the centre."""
        return (means - self.centre) * (self.between + self.within / sizes).rsqrt_()

    def looks_neutral(self, z: Tensor) -> Tensor:
        """Whether a gene at ``z`` (rows, n) is about as likely to be neutral as any."""
        grid = torch.linspace(-4, 4, 161, dtype=z.dtype, device=z.device).expand(len(z), -1)
        chance = _memberships(grid, self.shares, *_parts(grid))[:, 0]
        low, high = grid.where(chance >= LOOKS_NEUTRAL * chance.amax(1, keepdim=True), 0).aminmax(dim=1, keepdim=True)
        return (z >= low) & (z <= high)


def intervals(values: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """The rising ``values`` (rows, n), and where the interval that holds ``share`` of them from each ends, or NaN."""
    rising, last = sort(values), values.shape[1] - 1
    ends = torch.arange(last + 1, device=values.device) + (_total(values.isfinite()).double() * share).long()
    return rising, rising.gather(1, ends.clamp(max=last)).masked_fill_(ends > last, torch.nan)


def peak(values: Tensor) -> tuple[Tensor, Tensor]:
    """The middle and the width (rows, 1) of a short interval that holds the share PEAK of ``values``, NaN aside.

    >>> peak(torch.tensor([[-9.0, -6, -3, 1, 1.5, 2, 5, 9]]))
    (tensor([[1.5000]]), tensor([[1.]]))
    """
    rising, upper = intervals(values, PEAK)
    places = torch.arange(values.shape[1], device=values.device)
    width = (upper - rising).nan_to_num_(torch.inf)
    # The highest interval that is short enough lies on its peak's upper flank, so step back to the top of that peak.
    flank = places.where(width <= RIVAL_PEAK * width.amin(1, keepdim=True), 0).amax(1, keepdim=True)
    near = rising >= rising.gather(1, flank) - 2 * width.gather(1, flank)
    best = width.where(near, torch.inf).argmin(1, keepdim=True)
    return rising.gather(1, best) + width.gather(1, best) / 2, width.gather(1, best)


def near_peak(values: Tensor, widths: float) -> Tensor:
    """Which ``values`` (rows, n) lie within so many ``widths`` of their :func:`peak`, which is about 0.7 sd wide."""
    middle, width = peak(values)
    return (values - middle).abs_() <= widths * width


def fit_mixture(means: Tensor, sizes: Tensor, squares: Tensor, between: Tensor) -> Mixture:
    """Fit the mixture to the genes' ``means`` (rows, genes) of normal scores, NaN aside.

    ``sizes`` counts their guides, ``squares`` is the sum of squares within each, and ``between`` (rows, 1) is a guess
    that puts genes of all sizes on one scale. A guide's variance is never taken to be below 1, which keeps the test
    valid where many guides are tied, as at a count of 0.
    """
    central = means.abs() < 1
    within = (_total(squares.where(central, 0)) / _total((sizes - 1).where(central, 0))).nan_to_num_(1)
    within = within.maximum(1 - between)
    variance = (between + within / sizes).where(means.isfinite(), torch.nan)
    usual = variance.reciprocal().nanmean(1, keepdim=True).reciprocal_()
    count = _total(means.isfinite())
    places = count * (2 * torch.arange(QUANTILES, device=means.device) + 1) // (2 * QUANTILES)
    quantiles = sort(means * variance.rsqrt()).gather(1, places)
    centre, spread, shares = _expect_and_maximise(quantiles, count.to(means.dtype), narrowest=1 - between / usual)
    between = (between + (spread - 1) * usual).clamp_(min=0)
    # The null guides average 0. Only if genes differ can their choice have put the genes' centre elsewhere.
    leeway = between.sqrt()
    return Mixture((centre * usual.sqrt()).clamp_(-leeway, leeway), between, within.maximum(1 - between), shares)


def _expect_and_maximise(values: Tensor, count: Tensor, narrowest: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The neutral part's centre and variance, and the shares of all parts, from quantiles of ``count`` genes."""
    centre, variance = torch.zeros_like(narrowest), torch.ones_like(narrowest)
    sizes, spreads = _parts(values)
    weakest, prior = sizes.T.abs() == HIT_SIZES[0], PRIOR_NEUTRAL * (sizes.T == 0)
    doubted = (1 - weakest * WEAK_DOUBT * count.rsqrt()).clamp_(min=0)
    shares = _first_shares(values, count, sizes.T)
    for _ in range(STEPS):
        chances = _memberships((values - centre) * variance.rsqrt(), shares, sizes, spreads)
        weight = chances[:, 0]
        centre = _mean(values, weight)
        squares, upper = (values - centre).square_(), values > centre
        flank = torch.minimum(_mean(squares, weight * upper), _mean(squares, weight * ~upper))
        error = (2 / (count * shares[:, :1])).sqrt_()
        variance = torch.minimum(_mean(squares, weight), flank * (1 + SKEW_DOUBT * error)).maximum(narrowest)
        shares = ((chances.mean(2) * doubted * count + prior) / (count + PRIOR_NEUTRAL)).clamp_(min=1e-9)
    return centre, variance, shares


def _first_shares(values: Tensor, count: Tensor, sizes: Tensor) -> Tensor:
    """Weak hits on both sides are just a wider null, so only a side with surely more outlying genes gets any."""
    up, down = ((sign * values > 2).to(values.dtype).mean(1, keepdim=True) for sign in (1, -1))
    surplus = (sizes.sign() * (up - down) - 3 * ((up + down) / count).sqrt()).clamp_(min=0)
    return (2 * surplus).masked_fill_(sizes.abs() > HIT_SIZES[0], 0.04).masked_fill_(sizes == 0, 0.6)


def _parts(like: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the variance (parts, 1) of each part of the mixture, in sd of the neutral one."""
    sizes = torch.tensor([0, *HIT_SIZES, *(-size for size in HIT_SIZES)], dtype=like.dtype, device=like.device)[:, None]
    return sizes, 1 + (HIT_SPREAD * sizes).square()


def _memberships(z: Tensor, shares: Tensor, sizes: Tensor, spreads: Tensor) -> Tensor:
    """The chance (rows, parts, n) that a gene at ``z`` (rows, n) belongs to each part."""
    density = (z[:, None] - sizes).square_().div_(-2 * spreads).clamp_(min=-200).exp_()
    density *= shares[..., None] * spreads.rsqrt()
    return density.div_(density.sum(1, keepdim=True))


def _mean(values: Tensor, weight: Tensor) -> Tensor:
    return _total(values * weight) / _total(weight).clamp_(min=1e-30)


def _total(values: Tensor) -> Tensor:
    return values.sum(1, keepdim=True)
