"""Genetic interactions: how far the loss of two genes departs from the sum of losing each."""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.pooled.empirical_null import student_to_normal
from hcs_torch.ops.pooled.pseudo_genes import SMALLEST_P
from hcs_torch.ops.pooled.slopes import robust_slope
from hcs_torch.ops.segments import Segments, take
from hcs_torch.ops.sort import median, robust_sd

PRIOR_CONSTRUCTS = 40  # what the usual variance counts for beside a pair's own, which a true interaction inflates
FEWEST_PAIRS = 30  # to measure the centre and the spread of pairs that do not interact
PAIRS_PER_FREEDOM = 2.7  # a MAD is as uncertain as the sd of so many times fewer values


class Interactions(NamedTuple):
    """Shapes are (contrasts, pairs); NaN for a pair without reads, or with a gene that has none alone."""

    effect: Tensor  # of the pair
    expected: Tensor  # from its genes alone
    interaction: Tensor  # negative if the two together are more lethal
    se: Tensor
    p: Tensor  # two-sided
    fdr: Tensor


def interactions(effect: Tensor, variance: Tensor, group: Tensor, groups: Segments, pairs: Tensor) -> Interactions:
    """Test each of ``pairs`` (3, pairs): its own group of constructs, then those of its two genes alone.

    ``effect`` and ``variance`` are the constructs' (contrasts, constructs), and 0 is the effect of two controls. Pairs
    are fitted against the sum of their genes, since two guides seldom work as well together as each does alone.
    """
    sizes, means = groups.sum(effect.isfinite()).to(effect.dtype), groups.mean(effect)
    squares = groups.sum((effect - take(means, group)).square_().nan_to_num_())
    usual = groups.mean(variance.where(effect.isfinite(), torch.nan))
    errors = (squares + PRIOR_CONSTRUCTS * usual) / ((sizes - 1 + PRIOR_CONSTRUCTS) * sizes)
    (observed, first, second), (error, *single_errors) = (take(part, pairs).unbind(1) for part in (means, errors))
    summed, summed_error = first + second, single_errors[0] + single_errors[1]
    count = (observed + summed).isfinite().sum(1, keepdim=True)
    enough = count >= FEWEST_PAIRS

    x, y = summed - median(summed)[:, None], observed - median(observed)[:, None]
    slope = robust_slope(x, y, (x * x - summed_error) + 0 * y, x * y, (error + summed_error).sqrt()).where(enough, 1)
    expected = slope * summed + median(observed - slope * summed)[:, None].where(enough, 0)
    # Nothing is more lethal than the most lethal group, as counts end at 0.
    expected = expected.maximum(means.nan_to_num(torch.inf).amin(1, keepdim=True))
    interaction, se = observed - expected, (error + slope.square() * summed_error).sqrt_()
    spread = robust_sd(interaction / se)[:, None]
    se *= spread.where(enough, spread.clamp(min=1).where(count > FEWEST_PAIRS // 3, 1)).clamp_(min=1e-3)
    freedom = (count / PAIRS_PER_FREEDOM).where(enough, take(sizes, pairs).sum(1))
    p = (2 * torch.special.ndtr(-student_to_normal(interaction / se, freedom).abs_())).clamp_(SMALLEST_P, 1)
    return Interactions(effect=observed, expected=expected, interaction=interaction, se=se, p=p, fdr=adjust(p))
