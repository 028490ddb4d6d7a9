"""What the genes that do nothing look like, which the null of pseudo-genes has to match.

Such genes still differ, by copy number for one, so the guides of one gene are more alike than random guides are.
That is their intraclass correlation: the share of a guide's variance that its gene accounts for.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.pooled.gene_mixture import intervals
from hcs_torch.ops.ranking.ranks import doubled_ranks
from hcs_torch.ops.segments import Segments
from hcs_torch.ops.sort import MAD_TO_SD, median

NEUTRAL = 0.4  # at least this share of the genes do nothing, and their effects lie closer together than the hits'
FURTHEST = 3.0  # robust sd; no guide counts as further out, so that one off-target guide cannot move its gene far
WINDOW = 2.5  # sd around the neutral genes' mean; genes outside it may be hits, and have no say in the fit
KEPT = 1 - WINDOW * math.sqrt(2 / math.pi) * math.exp(-(WINDOW**2) / 2) / math.erf(WINDOW / math.sqrt(2))
ROUNDS = 10  # of the fit; each closes over half of the gap that is left
DOUBT = 0.8  # standard errors that come off the variance between genes, or chance alone would cost small screens power
NEAR = 2.0  # sd of one control guide: if the bulk of the genes lies further from the controls, it responds
FEWEST_GENES = 5  # among the controls, to measure how alike a gene's guides are


class Neutral(NamedTuple):
    """The bulk of a library's genes."""

    centre: Tensor  # (rows, 1) of their guides' z-scores
    correlation: Tensor  # (rows, 1)
    z: Tensor  # (rows, genes) how many of their sd each gene lies above them; NaN for one without guides


def neutral_genes(z: Tensor, genes: Segments) -> Neutral:
    """Fit a normal distribution to the middle of the genes: an empirical null, as in Efron (2004).

    ``z`` (rows, guides) holds the guides' z-scores, NaN where absent. The mean of a neutral gene's k guides has the
    variance between + within / k. The fit starts at the densest part of the means, with no variance between genes,
    and widens for as long as the genes inside its window spread more than the share KEPT of its variance.

    >>> z = torch.tensor([[-1.0, 1, -1, 1, -1, 1, 4, 6]])
    >>> neutral_genes(z, Segments.of(torch.arange(8) // 2)).z > 1
    tensor([[False, False, False,  True]])
    """
    middle = median(z)[:, None]
    scale = (MAD_TO_SD * median((z - middle).abs_()))[:, None]
    bounded = ((z - middle) / scale).clamp_(-FURTHEST, FURTHEST).nan_to_num_()
    sizes = genes.sum(z.isfinite().to(z.dtype))
    means = genes.sum(bounded) / sizes
    squares = (genes.sum(bounded.square_()) - sizes * means.square()).nan_to_num_()
    inside, freedom = _densest(means), (sizes - 1).clamp_(min=0)
    centre = median(means.where(inside, torch.nan))[:, None]
    several, inverse = means.where(sizes > 1, torch.inf), 1 / sizes.clamp(min=1)  # one guide shows no correlation
    between = torch.zeros_like(centre)
    for _ in range(ROUNDS):
        within = (_total(squares * inside) / _total(freedom * inside)).nan_to_num_(1)
        precision = torch.addcmul(between, within, inverse).reciprocal_()
        distance = (several - centre).square_().mul_(precision)
        inside = distance < WINDOW**2
        weight = precision.where(inside, 0)
        information = _total(weight.square())
        centre = (_total(weight * several.where(inside, 0)) / _total(weight)).where(information > 0, centre)
        excess = _total(distance.where(inside, 0).div_(KEPT).sub_(1).mul_(weight)) / information
        between = (between + excess.nan_to_num_()).clamp_(min=0)
    shared = (between - DOUBT * (2 / information).sqrt()).clamp_(min=0)
    correlation = (shared / (shared + within)).nan_to_num_()
    return Neutral(centre * scale + middle, correlation, (means - centre) * precision.sqrt())


def correlation_beside_controls(controls: Tensor, neutral: Neutral, genes: Segments) -> Tensor:
    """The correlation (rows, 1) to add to a null of ``controls``: their z-scores (rows, guides), NaN for other guides.

    It is that within control genes. If those are too few, the bulk of the other genes shows it, unless that responds.
    Its variance between genes then counts twice, since the controls, as one group, may lie as far off as any gene.
    """
    centre = median(controls)[:, None]
    near = (neutral.centre - centre).abs() < NEAR * MAD_TO_SD * median((controls - centre).abs())[:, None]
    borrowed = (2 * neutral.correlation / (1 - neutral.correlation)).nan_to_num_(posinf=0) * near
    measured = intraclass_correlation(controls, genes)
    return measured.where(measured.isfinite(), borrowed)


def intraclass_correlation(z: Tensor, genes: Segments) -> Tensor:
    """The one-way ANOVA's correlation (rows, 1), on normal scores of the ranks of ``z``; NaN for too few genes.

    The variance between genes is that of Student's t, two degrees of freedom short, since a few genes often look more
    alike than genes are.
    """
    present = z.isfinite()
    normal = (1 - doubled_ranks(z) / (_total(present) + 1)).erfinv_().where(present, torch.nan)
    sizes = genes.sum(present).double()
    count, groups = _total(sizes), _total(sizes.sign())
    normal = (normal.double() - normal.nansum(1, keepdim=True) / count).nan_to_num_()
    between = _total(genes.sum(normal).square() / sizes.clamp(min=1))
    within = (_total(normal.square()) - between) / (count - groups)
    usual_size = (count - _total(sizes.square()) / count) / (groups - 1)
    shared = (between / (groups - 3) - within) / usual_size
    measurable = (groups >= FEWEST_GENES) & (count - groups >= FEWEST_GENES)
    return (shared / (shared + within)).nan_to_num_().clamp_(0, 1).where(measurable, torch.nan)


def _densest(values: Tensor) -> Tensor:
    """Which ``values`` (rows, n) lie in the shortest interval that holds the share NEUTRAL of them, NaN aside."""
    rising, upper = intervals(values, NEUTRAL)
    best = (upper - rising).nan_to_num_(torch.inf).argmin(1, keepdim=True)
    return (values >= rising.gather(1, best)) & (values <= upper.gather(1, best))


def _total(values: Tensor) -> Tensor:
    return values.sum(1, keepdim=True)
