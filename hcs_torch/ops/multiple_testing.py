"""P-values: adjusting them for multiple testing as R's ``p.adjust`` does, and for a variance that was estimated."""

import torch
from torch import Tensor

from hcs_torch.ops.blocks import budget, split
from hcs_torch.ops.sort import sort_with

METHODS = ("none", "bonferroni", "holm", "hochberg", "hommel", "bh", "fdr", "by")


def adjust(p: Tensor, method: str = "bh") -> Tensor:
    """Adjust each family of p-values, which lies along the last axis. NaN stays NaN and is not counted as a test.

    "bh" and "fdr" both name Benjamini and Hochberg's false discovery rate.

    >>> adjust(torch.tensor([0.01, torch.nan, 0.04, 0.03]), "bh")
    tensor([0.0300,    nan, 0.0400, 0.0400])
    """
    if method not in METHODS:
        raise ValueError(f"{method!r} is not one of {', '.join(METHODS)}")
    if method == "none" or not p.numel():
        return p.clone()
    families = p.reshape(-1, p.shape[-1]).double()
    missing = families.isnan()
    tests = (~missing).sum(1, keepdim=True).double()
    if method == "bonferroni":
        adjusted = families * tests
    else:
        places = torch.arange(p.shape[-1], dtype=torch.int32, device=p.device)
        rising, order = sort_with(families.masked_fill(missing, torch.inf), places)
        stepped = _step(rising, places.double() + 1, tests, method)
        adjusted = torch.empty_like(families).scatter_(1, order.long(), stepped)
    return adjusted.clamp_(max=1).masked_fill_(missing, torch.nan).to(p.dtype).reshape(p.shape)


def _step(rising: Tensor, rank: Tensor, tests: Tensor, method: str) -> Tensor:
    """The stepwise methods, on sorted p-values (families, n) whose missing ones are infinite."""
    if method == "hommel":
        return _hommel(rising, rank, tests)
    scaled = rising * ((tests - rank + 1).clamp_(min=1) if method in ("holm", "hochberg") else tests / rank)
    if method == "holm":
        return scaled.cummax(1).values
    if method == "by":
        scaled *= ((rank <= tests) / rank).sum(1, keepdim=True)
    return scaled.flip(1).cummin(1).values.flip(1)


def _hommel(rising: Tensor, rank: Tensor, tests: Tensor) -> Tensor:
    """The largest, over sizes m, of min(m p, Simes' p-value of the m largest). Its cost is quadratic."""
    adjusted = rising.clone()
    for block in split(len(rank), 32 * rising.numel(), budget(rising.device)):
        size = rank[block, None]
        within = rank - (tests[:, None] - size)  # (families, sizes, n): the rank among the m largest
        scaled = rising[:, None] * size
        simes = (scaled / within).masked_fill_(within < 1, torch.inf).amin(2, keepdim=True)
        bound = torch.minimum(scaled, simes).masked_fill_(size > tests[:, None], 0)
        adjusted = torch.maximum(adjusted, bound.amax(1))
    return adjusted


def student_to_normal(t: Tensor, freedom: Tensor) -> Tensor:
    """The z-score that is about as unlikely as Student's ``t``, by the bound of Wallace (1959).

    >>> student_to_normal(torch.tensor([-3.0]), torch.tensor([20.0]))
    tensor([-2.6917])
    """
    freedom = freedom.clamp(min=1)
    return (t.square() / freedom).log1p_().mul_(freedom - 0.5).sqrt_().copysign_(t)
