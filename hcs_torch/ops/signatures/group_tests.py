"""Tests of whether a gene differs between groups of samples: every gene, in many subsets of the samples, at once."""

import torch
from torch import Tensor

from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.ranking.ranks import BYTES_PER_VALUE, doubled_ranks
from hcs_torch.ops.segments import take_padded
from hcs_torch.ops.signatures.extract import membership

FRACTION_ROUNDS = 40  # of the continued fraction, 16 steps each; a million samples need fewer than 10
FRACTION_TOLERANCE = 1e-14


def group_p_values(values: Tensor, group: Tensor, members: Tensor, parametric: bool = False) -> Tensor:
    """The p-value (subsets, genes) of each gene of ``values`` (samples, genes); NaN where there is nothing to test.

    ``members`` (subsets, size) lists the samples of each subset, padded with the number of samples. The rank test is
    Kruskal and Wallis's, which for two groups is Wilcoxon's without a continuity correction. The parametric one is
    Welch's t for two groups, and one-way ANOVA for more.

    >>> values = torch.arange(6.0).double()[:, None]
    >>> group_p_values(values, torch.tensor([0, 0, 0, 1, 1, 1]), torch.arange(6)[None]).round(decimals=4).item()
    0.0495
    """
    labels = torch.nn.functional.pad(group, (0, 1), value=-1)[members]
    belongs = membership(labels, int(group.max()) + 1)
    whole = members.shape == (1, len(values)) and bool((members[0].diff() == 1).all() & (labels >= 0).all())

    def sums(block: slice) -> Tensor:
        genes = values[:, block].T.contiguous()
        if parametric:
            return _moments(take_padded(genes - genes[:, :1], members).nan_to_num_(), belongs)
        ranks = doubled_ranks(genes)
        if not whole:  # as float32, the ranks sort several times faster than the values
            ranks = doubled_ranks(take_padded(ranks.float(), members).flatten(0, 1))
        return _kruskal(ranks.view(len(genes), *members.shape), belongs)

    bytes_each = (members.numel() + len(values)) * BYTES_PER_VALUE
    parts = torch.cat(in_blocks(sums, values.shape[1], bytes_each, values.device, "Testing genes"), -1)
    sizes = belongs.sum(1)
    if parametric:
        return _welch_or_anova(parts[0], parts[1], sizes[..., None])
    freedom = (sizes > 0).sum(1, keepdim=True).double() - 1
    return torch.special.gammaincc(freedom / 2, parts / 2).where(freedom > 0, torch.nan)


def blocked_p_values(values: Tensor, belongs: Tensor, blocks: Tensor) -> Tensor:
    """The p-value (genes,) of the groups in a two-way analysis of variance of ``values`` (samples, genes).

    ``belongs`` (samples, groups) and ``blocks`` (samples, blocks) are 0 or 1. It is NaN if the blocks leave no test.
    Dividing each sample's row of all three by its noise weights the samples.

    >>> values, belongs = torch.tensor([[1.0], [2], [4], [5]]).double(), torch.eye(2).double()[[0, 0, 1, 1]]
    >>> blocked_p_values(values, belongs, torch.ones(4, 1).double()).round(decimals=4).item()
    0.0513
    """
    shares, is_used = (blocks / blocks.square().sum(0)).nan_to_num_(0), blocks.any(0)
    values, groups = (part - blocks @ (shares.T @ part) for part in (values, belongs))
    sizes, axes = torch.linalg.eigh(groups.T @ groups)
    is_contrast = sizes > 1e-9 * len(values)
    between = ((groups @ axes).T @ values).square_().div_(sizes.where(is_contrast, torch.inf)[:, None]).sum(0)
    within = (values.square().sum(0) - between).clamp_(min=1e-12 * len(values))
    above = is_contrast.sum().double()
    below = len(values) - is_used.sum() - above
    p = f_tail(between * below / (within * above), above.expand_as(between), below.expand_as(between))
    return p.where((above > 0) & (below > 0), torch.nan)


def _kruskal(ranks: Tensor, belongs: Tensor) -> Tensor:
    """H (subsets, genes), corrected for ties, from doubled ranks (genes, subsets, size) that are 0 in the padding."""
    sizes = belongs.sum(1, keepdim=True)
    count = sizes.sum(2)
    ranks = ranks.transpose(0, 1).double()
    centred = ranks @ belongs - sizes * (count[..., None] + 1)  # whole numbers, so exact in any order
    spread = ranks.square_().sum(2) - count * (count + 1) ** 2
    return (count - 1) * (centred.square_() / sizes.clamp(min=1)).sum(2) / spread


def _moments(values: Tensor, belongs: Tensor) -> Tensor:
    """Each group's mean and sum of squares about it (2, subsets, groups, genes)."""
    values = values.transpose(0, 1)
    means = values @ belongs / belongs.sum(1, keepdim=True).clamp(min=1)
    squares = (values - means @ belongs.mT).square_() @ belongs
    return torch.stack([means.mT, squares.mT])


def _welch_or_anova(means: Tensor, squares: Tensor, sizes: Tensor) -> Tensor:
    present, count = sizes > 0, sizes.sum(1)
    groups = present.sum(1).double()
    errors = (squares / (sizes * (sizes - 1))).where(present, 0)  # of each mean, squared
    gap = means.where(present, -torch.inf).amax(1) - means.where(present, torch.inf).amin(1)
    welch_freedom = errors.sum(1) ** 2 / (errors**2 / (sizes - 1).clamp(min=1)).sum(1)
    grand = (means * sizes).sum(1, keepdim=True) / count[:, None]
    between = (sizes * (means - grand) ** 2).sum(1) / (groups - 1)
    ratio = torch.where(groups == 2, gap**2 / errors.sum(1), between * (count - groups) / squares.sum(1))
    freedom = torch.where(groups == 2, welch_freedom, count - groups)
    return f_tail(ratio, (groups - 1).expand_as(ratio), freedom).masked_fill_(ratio == torch.inf, 0)


def f_tail(ratio: Tensor, above: Tensor, below: Tensor) -> Tensor:
    """P(F > ``ratio``) with ``above`` and ``below`` degrees of freedom: an incomplete beta function, which torch lacks.

    >>> f_tail(*torch.tensor([[3.0], [2.0], [2.0]]).double())
    tensor([0.2500], dtype=torch.float64)
    """
    x, rest = below / (below + above * ratio), above * ratio / (below + above * ratio)
    mirrored = x > (below + 2) / (below + above + 4)  # the fraction converges quickly on one side only
    a, b = above.where(mirrored, below) / 2, below.where(mirrored, above) / 2
    x, rest = rest.where(mirrored, x), x.where(mirrored, rest)
    scale = (a * x.log() + b * rest.log() + (a + b).lgamma() - a.lgamma() - b.lgamma()).exp() / a
    # Lentz's evaluation of 1 / (1 + d1 / (1 + d2 / ...)), with the terms of DLMF 8.17.23.
    upper, lower, fraction = torch.ones_like(x), torch.zeros_like(x), torch.ones_like(x)
    for step in range(1, 16 * FRACTION_ROUNDS + 1):
        m = step // 2
        term = x * (-(a + m) * (a + b + m) if step % 2 else m * (b - m)) / ((a + step - 1) * (a + step))
        lower, upper = 1 / (1 + term * lower), 1 + term / upper
        fraction *= upper * lower
        if step % 16 == 0 and not ((upper * lower - 1).abs() > FRACTION_TOLERANCE).any():
            break
    return (1 - scale / fraction).where(mirrored, scale / fraction)
