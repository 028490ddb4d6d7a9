"""From read counts to each guide's log effect, its variance, and whether the guide is active.

Counts are float64 (contrasts, replicates, guides), with NaN for a missing count or a replicate that is not there.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.pooled.random_effects import Guides
from hcs_torch.ops.segments import Segments, take
from hcs_torch.ops.sort import mad, median, quantile, robust_sd, sort, sort_with

RAREST = 0.1  # this share of the guides has too few reads in the controls to help set the size factors
MOST_BINS, GUIDES_PER_BIN = 20, 500  # a MAD of 500 values is good to 5%
ACTIVE_SDS = 2.0
LOG_VARIANCE_ERROR = 2.33  # of a squared MAD, times the root of the number of values
SURE = 1.5  # standard errors by which the scarce guides must be noisier, before a bottleneck is believed


class Controls(NamedTuple):
    """The guides that are known to do nothing, in a library where many others may."""

    guides: Tensor  # bool (guides,)
    gene: Tensor  # (guides,) every guide's gene, numbered from 0 without gaps


class Ratios(NamedTuple):
    """Normalised mean counts, and the log ratio of treated to control with its variance: (contrasts, guides)."""

    control: Tensor
    treated: Tensor
    effect: Tensor  # NaN for a guide with no read on either side, or no count on one
    variance: Tensor

    def guides(self) -> Guides:
        """The evidence (contrasts, 2, guides) for enrichment and for depletion."""
        effect, precision = self.effect.nan_to_num(), (1 / self.variance).nan_to_num()
        effect = torch.stack([effect, -effect], 1)
        return Guides(effect, precision[:, None].expand_as(effect), effect * precision.sqrt()[:, None] > ACTIVE_SDS)


def log_ratios(control: Tensor, treated: Tensor, anchors: Tensor | None, named: Controls | None = None) -> Ratios:
    """ln((m + a) / (c + a)) of mean normalised counts, with a variance measured among guides about as abundant.

    The pseudo-count a is the most of 1, one read of the shallower side, and the reads of one cell. Less would bias
    the scarce guides' ratios, and so make hits of genes whose guides are all scarce, as essential genes' are.

    Samples are scaled so that the median guide among ``anchors`` (guides,) does not change, or else by their
    depth. The variance needs no replicates, and is at least that of sampling the reads, or the cells. It comes from
    the ``named`` controls, or else from all guides.
    """
    counts, controls = torch.cat([control, treated], 1), control.shape[1]
    factors = size_factors(counts, controls, anchors)
    sides = zip(
        counts.split([controls, treated.shape[1]], 1), factors.split([controls, treated.shape[1]], 1), strict=True
    )
    (c, control_depth), (m, treated_depth) = (
        ((side / factor).nanmean(1), (side * 0 + factor).nansum(1)) for side, factor in sides
    )
    c_read = c.where(c + m > 0, torch.nan)
    pseudo = 1 / torch.minimum(control_depth, treated_depth).clamp_(max=1)
    rough = ((m + pseudo) / (c_read + pseudo)).log_()
    per_cell = reads_per_cell(rough if named is None else _like_controls(rough, named), c + pseudo)
    pseudo = pseudo.maximum(per_cell)
    effect = ((m + pseudo) / (c_read + pseudo)).log_()
    sampling = (1 / control_depth + 1 / treated_depth).maximum(per_cell) / (c + pseudo)
    neutral = effect.isfinite() if named is None else effect.isfinite() & named.guides
    variance = local_variance(effect, c.log1p(), neutral).maximum(sampling)
    return Ratios(c, m, effect, variance.masked_fill_(effect.isnan(), torch.nan))


def _like_controls(effect: Tensor, named: Controls) -> Tensor:
    """``effect`` for the controls and the genes whose mean is within one control guide's sd of theirs, else NaN.

    Controls alone are too few to show how noise follows abundance, and may all be more abundant than some genes.
    """
    own = effect[:, named.guides]
    off = (Segments.of(named.gene).mean(effect) - median(own)[:, None]).abs_()
    return effect.where(take(off < robust_sd(own)[:, None], named.gene) | named.guides, torch.nan)


def size_factors(counts: Tensor, controls: int, anchors: Tensor | None) -> Tensor:
    """What to divide each sample (contrasts, samples, 1) by. The first ``controls`` samples are the controls."""
    totals = counts.nansum(2, keepdim=True)
    totals.masked_fill_(totals == 0, torch.nan)
    factors = totals / totals.nanmean(1, keepdim=True)
    if anchors is None:
        return factors
    logs = (counts / factors).log1p_()
    base = logs[:, :controls].nanmean(1, keepdim=True)
    base.masked_fill_(~anchors | (base == 0), torch.nan)
    base.masked_fill_(base < quantile(base, RAREST)[..., None], torch.nan)
    return factors * median(logs.sub_(base)).nan_to_num_().exp_()[..., None]


def local_variance(effect: Tensor, level: Tensor, used: Tensor) -> Tensor:
    """The squared, scaled MAD of ``effect`` (rows, guides) in bins of ``level``, interpolated to each guide's level.

    Only the ``used`` guides take part. A bin takes in all ties at its ends, so the guides' order has no say.
    """
    guides = torch.arange(level.shape[1], dtype=torch.int32, device=level.device)
    levels, order = sort_with(level.masked_fill(~used, torch.inf), guides)
    count = levels.isfinite().sum(1, keepdim=True).clamp_(min=1)
    bins = (count // GUIDES_PER_BIN).clamp_(1, MOST_BINS)
    number = torch.arange(MOST_BINS, device=level.device).minimum(bins - 1)  # the last bin fills spare places
    number = number[:, : max(2, min(MOST_BINS, len(guides) // GUIDES_PER_BIN))]
    start = torch.searchsorted(levels, levels.gather(1, count * number // bins))
    stop = torch.searchsorted(levels, levels.gather(1, count * (number + 1) // bins - 1), right=True)
    places = start[..., None] + guides[: int((stop - start).max())]
    members = order.gather(1, places.flatten(1).clamp(max=len(guides) - 1)).long()
    spare = places >= stop[..., None]
    centres = levels.gather(1, count * (2 * number + 1) // (2 * bins)).nan_to_num_(posinf=0)

    upper = torch.searchsorted(centres, level.nan_to_num()).clamp_(1, centres.shape[1] - 1)
    low, high = centres.gather(1, upper - 1), centres.gather(1, upper)
    part = ((level - low) / (high - low)).nan_to_num_().clamp_(0, 1)
    binned = effect.gather(1, members).view_as(spare).masked_fill_(spare, torch.nan)
    variances = robust_sd(binned).square_().nan_to_num_()
    return torch.lerp(variances.gather(1, upper - 1), variances.gather(1, upper), part)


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


def log_odds(positive: Tensor, negative: Tensor, anchors: Tensor | None, program: bool) -> tuple[Guides, Tensor]:
    """The log odds of Diaz et al. (2015) for enrichment in ``positive``, and which guides have enough reads.

    With p and n a guide's counts (contrasts, guides) after a pseudo-count of 1, and P and N their totals::

        x = ln(p (N - n) / (n (P - p)))        v = 1/p + 1/(P - p) + 1/n + 1/(N - n)

    n is scaled to the depth of p, or so that the median guide among ``anchors`` has the same count in both. An
    active guide has x > 0 and more reads than the counts' MAD. The ``program`` scales before it adds the
    pseudo-count, and takes the MAD of the counts above zero.
    """
    absent = (positive + negative).isnan()
    positive, negative = positive.masked_fill(absent, torch.nan), negative.masked_fill(absent, torch.nan)
    p, n = (positive, negative) if program else (positive + 1, negative + 1)
    enough = p > mad(p.where(p > 0, torch.nan))[:, None]
    if anchors is None:
        n = n * (p.nansum(1, keepdim=True) / n.nansum(1, keepdim=True)).nan_to_num_(1, 1)
    else:
        n = n * (median(p[:, anchors]).clamp_(min=1) / median(n[:, anchors]).clamp_(min=1)).nan_to_num_(1)[:, None]
    if program:
        p, n = p + 1, n + 1
    # One total for both: each sample's own would undo a scaling by anchors.
    total = torch.maximum(p.nansum(1, keepdim=True), n.nansum(1, keepdim=True))
    other_p, other_n = (total - p).clamp_(min=1), (total - n).clamp_(min=1)
    effect = (p * other_n / (n * other_p)).log_().nan_to_num_()
    precision = (1 / p + 1 / other_p + 1 / n + 1 / other_n).reciprocal_().nan_to_num_()
    return Guides(effect, precision, (effect > 0) & enough), enough
