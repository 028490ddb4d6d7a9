"""The guide effects of the published HiTSelect, and of its authors' application."""

import torch
from torch import Tensor

from hcs_torch.ops.pooled.random_effects import Guides
from hcs_torch.ops.sort import mad, median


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
