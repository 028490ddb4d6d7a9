"""From intensities to fitness defects, and from other scores to a scale with normal noise. Experiments are rows."""

import torch
from torch import Tensor

from hcs_torch.ops.segments import Segments
from hcs_torch.ops.sort import argsort, median
from hcs_torch.ops.topics.noise import at_low_end, restricted_to

LIKE_TAGS = 200  # of about the same intensity, whose noise is pooled


def fitness_defect(treated: Tensor, controls: Tensor, gene: Tensor) -> Tensor:
    """Half the sum, over a gene's tags, of max(z, 0)^2 with z = (control mean - x) / control sd.

    ``treated`` and ``controls`` are (arrays, tags), and ``gene`` (tags,) numbers the genes from 0. Arrays are first
    brought to one brightness by their unaffected tags' median ratio to the controls. A tag's sd is at least the
    typical one of tags as bright as it is, because a few controls can agree by chance. The result is NaN where no tag
    has a value.
    """
    reference = controls.nanmean(0)
    reference = reference.where(reference > 0, torch.nan)
    ratios = treated / reference
    treated = treated / median(restricted_to(ratios, at_low_end(-ratios.log())))[:, None]
    controls = controls / median(controls / reference)[:, None]
    mean, count = controls.nanmean(0), (~controls.isnan()).sum(0)
    relative = ((controls / mean - 1).square_().nansum(0) / (count - 1)).where((count > 1) & (mean > 0), torch.nan)
    # The median of a chi-squared variable lies below its mean, by Wilson and Hilferty's factor.
    typical = _median_at_like_level(relative, mean) / (1 - 2 / (9 * (len(controls) - 1))) ** 3
    sd = mean * torch.fmax(relative, typical).sqrt_()
    halves = ((mean - treated) / sd.where(sd > 0, torch.nan)).clamp_(min=0).square_().mul_(0.5)
    tags = Segments.of(gene)
    return tags.mean(halves) * tags.sum((~halves.isnan()).to(halves.dtype))


def _median_at_like_level(values: Tensor, level: Tensor) -> Tensor:
    order = argsort(level)
    bins = max(len(order) // LIKE_TAGS, 1)
    size = len(order) // bins
    medians = median(values[order[: bins * size]].view(bins, size))
    return medians[(order.argsort() // size).clamp_(max=bins - 1)]


def log_of_ratios(ratios: Tensor) -> Tensor:
    """Their logarithms. A ratio of 0 counts as the least one above 0 in its experiment."""
    return ratios.maximum(ratios.where(ratios > 0, torch.inf).amin(1, keepdim=True)).log()


def normal_scores(minus_log_p: Tensor) -> Tensor:
    """The z whose upper tail is p, from -ln p in float64. A p of 1 counts as 0.999.

    >>> normal_scores(-torch.tensor([0.5, 0.025], dtype=torch.float64).log()).round(decimals=2).abs().tolist()
    [0.0, 1.96]
    """
    p = (-minus_log_p).exp_().clamp_(max=0.999)
    return (-torch.special.ndtri(p)).where(p > 0, (2 * minus_log_p).sqrt_())  # the limit, where p underflows


def filled_zeros(scores: Tensor) -> Tensor:
    """Where zeros stand for missing scores, which would make the noise look other than it is.

    They are then a minority. Among signed scores they are over twice as many as those of the next size, which rounding
    cannot explain. Among others they lie below a floor: the least other score is over half of the median.

    >>> filled_zeros(torch.tensor([[0.0, 9.1, 9.4, 9.9, 40], [0, 0.1, 0.4, 0.9, 31]])).sum(1)
    tensor([1, 0])
    """
    zero = scores == 0
    if not zero.any():
        return zero
    size = scores.abs().masked_fill_(zero, torch.nan)
    zeros, least = zero.sum(1, keepdim=True), size.nan_to_num(torch.inf).amin(1, keepdim=True)
    heaped, below_floor = zeros > 2 * (size == least).sum(1, keepdim=True), 2 * least > median(size)[:, None]
    minority = 3 * zeros < (~scores.isnan()).sum(1, keepdim=True)
    return zero & minority & heaped.where((scores < 0).any(1, keepdim=True), below_floor)
