"""From a gene's guides to its effect: the random-effects model of DerSimonian and Laird (1986)."""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.segments import Segments, take


class Guides(NamedTuple):
    """Each guide's evidence for one direction. A guide of precision 0 takes no part, and its effect is 0."""

    effect: Tensor
    precision: Tensor  # 1 / variance
    active: Tensor  # bool

    def z(self) -> Tensor:
        """Each guide's z-score, in float32; NaN for one that takes no part."""
        return (self.effect * self.precision.sqrt()).float().where(self.precision > 0, torch.nan)


class Genes(NamedTuple):
    """Each gene's evidence. With no guide behind it, the effect is 0 and the variance infinite."""

    effect: Tensor
    variance: Tensor
    active: Tensor  # int64: the number of active guides


def random_effects(effect: Tensor, precision: Tensor, freedom: int = -1) -> tuple[Tensor, Tensor]:
    """The pooled effect Y and its variance V (..., genes) of k guides (..., guides, genes), x and u = 1/v::

        Q = Σ u (x - Σ ux / Σ u)²     τ² = max(0, (Q - (k + freedom)) / (Σ u - Σ u² / Σ u)), or 0 if k = 1
        w = 1 / (v + τ²)              Y = Σ wx / Σ w      V = 1 / Σ w

    >>> random_effects(torch.tensor([[1.0], [3.0]]), torch.tensor([[1.0], [1.0]]))
    (tensor([2.]), tensor([1.]))
    """
    tiny = torch.finfo(effect.dtype).tiny
    count = precision.sign().sum(-2, keepdim=True)
    total = precision.sum(-2, keepdim=True).clamp_(min=tiny)
    scratch = precision * effect
    torch.sub(effect, scratch.sum(-2, keepdim=True).div_(total), out=scratch)
    excess = scratch.square_().mul_(precision).sum(-2, keepdim=True).sub_(count).sub_(freedom).clamp_(min=0)
    spread = torch.sub(total, precision, out=scratch).mul_(precision).sum(-2, keepdim=True).div_(total)
    between = excess.mul_(count > 1).div_(spread.clamp_(min=tiny))
    weight = torch.div(precision, torch.mul(precision, between, out=scratch).add_(1), out=scratch)
    total = weight.sum(-2)
    return weight.mul_(effect).sum(-2).div_(total.clamp(min=tiny)), total.reciprocal_()


def pool(guides: Guides, active_only: bool) -> Genes:
    """Pool ``guides`` (..., guides, genes). ``active_only`` is the model of HiTSelect's application."""
    count = guides.active.sum(-2, dtype=torch.int32).long()
    if active_only:
        return Genes(*random_effects(guides.effect, guides.precision * guides.active, freedom=1), count)
    return Genes(*random_effects(guides.effect, guides.precision), count)


def pool_by_gene(guides: Guides, genes: Segments, active_only: bool = False) -> Genes:
    """Pool ``guides`` (rows, guides) into (rows, genes)."""
    slabs = zip(*(genes.slabs(take(part, genes.order)) for part in guides), strict=True)
    pooled = [pool(Guides(*(part.mT.contiguous() for part in slab)), active_only) for slab in slabs]
    return Genes(*(genes.join(list(parts)) for parts in zip(*pooled, strict=True)))
