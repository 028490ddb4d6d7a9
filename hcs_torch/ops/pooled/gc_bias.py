"""The part of a guide's effect that goes with its GC content, as when one side's PCR favours some sequences.

The guides of a GC-rich gene are GC-rich, so such a bias moves whole genes. The curve is fitted to the differences among
each gene's guides, and therefore takes nothing from GC-rich genes that truly respond.
"""

import torch
from torch import Tensor

from hcs_torch.ops.pooled.gene_mixture import near_peak
from hcs_torch.ops.segments import Segments, take
from hcs_torch.ops.sort import robust_sd

KNOTS = (0.0, 0.35, 0.45, 0.55, 0.65, 0.75)  # the GC contents at which the curve may bend; guides have 0.25 to 0.85
ROUNDS = 3  # each lets in the neutral genes that the bias had moved away
NEUTRAL = 4.0  # widths of the peak of the gene effects, about 3 sd: among hits, GC content also sets a guide's potency
CLIP = 3.0  # sd: an off-target guide counts as no further from the curve
STIFFNESS = 0.02  # a ridge that weighs as two guides 0.1 past a knot, so that a bend needs more than a few
SLIGHT = 0.25  # of the guides' noise. A smaller trend may be their potency, and passes as the drift of neutral genes
SURE = 28.0  # chi-square of six degrees of freedom: chance reaches it once in 10,000 contrasts


def shift_by_gc(effect: Tensor, gc: Tensor, gene: Tensor, genes: Segments) -> Tensor:
    """The shift of each ``effect`` (rows, guides) with ``gc`` (guides,), from the mean; 0 if it is slight or unsure.

    A guide whose effect or GC content is NaN has no say, and the latter gets no shift.
    """
    terms = (gc - torch.tensor(KNOTS, dtype=gc.dtype, device=gc.device)[:, None]).clamp_(min=0)
    terms = (terms - terms.nanmean(1, keepdim=True)).to(effect.dtype)
    within_genes = (terms - take(genes.mean(terms), gene)).nan_to_num_()
    terms, effect = terms.nan_to_num_(), effect.masked_fill(gc.isnan(), torch.nan)
    ridge = STIFFNESS * torch.eye(len(KNOTS), dtype=effect.dtype, device=effect.device)
    slopes = effect.new_zeros((len(effect), len(KNOTS)))
    for _ in range(ROUNDS):
        corrected = effect - slopes @ terms
        means = genes.mean(corrected)
        residual = (corrected - take(means, gene)).where(take(near_peak(means, NEUTRAL), gene), torch.nan)
        spread = robust_sd(residual.float().where(residual != 0, torch.nan))[:, None].to(effect.dtype)
        gram = (within_genes * residual.isfinite()[:, None]) @ within_genes.T
        moments = residual.clamp_(-CLIP * spread, CLIP * spread).nan_to_num_() @ within_genes.T
        slopes += torch.linalg.solve_ex(gram + ridge, moments - slopes @ ridge)[0]
    explained = (slopes[:, None] @ gram @ slopes[..., None])[:, 0]
    shift = slopes @ terms
    # Departures from the mean of four guides have three quarters of their variance, and of two guides half.
    return shift.where((explained > 2 * SURE * spread.square()) & (shift.std(1, keepdim=True) > SLIGHT * spread), 0)
