"""Hellinger distances between signatures, and how large sampling alone makes them."""

import torch
from torch import Tensor

SMALL_RATE, STEPS = 12, 64  # the expected counts that are tabulated, and the entries for each unit


def hellinger(counts: Tensor) -> Tensor:
    """H = |sqrt(p) - sqrt(q)| / sqrt(2) between all rows of ``counts`` (..., signatures, clusters); NaN for no cells.

    It is taken from the differences, since 1 - sum sqrt(pq) cancels where signatures are alike.

    >>> hellinger(torch.tensor([[4, 0], [0, 2], [9, 0]]))[0]
    tensor([0., 1., 0.], dtype=torch.float64)
    """
    roots = _roots(counts)
    return torch.cdist(roots, roots, compute_mode="donot_use_mm_for_euclid_dist").clamp_(max=1)


def paired_hellinger(first: Tensor, second: Tensor) -> Tensor:
    """H between matching rows of two tables of counts (..., clusters)."""
    return torch.linalg.vector_norm(_roots(first) - _roots(second), dim=-1).clamp_(max=1)


def sampling_floor(first: Tensor, second: Tensor) -> Tensor:
    """The H to expect between two samples of these sizes, were both drawn from their pooled signature.

    It is the root of E[H^2] = sum E(sqrt(p) - sqrt(q))^2 / 2, from each cluster's count taken as Poisson, less the
    one degree of freedom that the fixed totals remove. For large counts, that is (K - 1)(1/m + 1/n) / 8.

    >>> sampling_floor(torch.full((10,), 30), torch.full((10,), 30)).round(decimals=2).item()
    0.09
    """
    sizes = torch.stack([first.sum(-1), second.sum(-1)]).double()
    pooled = (first + second) / sizes.sum(0)[..., None]
    roots = _mean_root(pooled * sizes[..., None]) / sizes[..., None].sqrt()
    return (1 - (roots[0] * roots[1]).sum(-1) - (1 / sizes).sum(0) / 8).clamp_(min=0).sqrt_()


def _roots(counts: Tensor) -> Tensor:
    return (counts.double() / (2 * counts.sum(-1, keepdim=True))).sqrt_()


def _mean_root(rate: Tensor) -> Tensor:
    """E sqrt(X) for a Poisson X: from a table of its sum for small rates, and by its series for large ones."""
    steps = torch.arange(SMALL_RATE * STEPS + 2, dtype=rate.dtype, device=rate.device)[:, None] / STEPS
    count = torch.arange(1, 4 * SMALL_RATE, dtype=rate.dtype, device=rate.device)
    table = (count * steps.log() - steps - (count + 1).lgamma()).exp_() @ count.sqrt()
    at = rate.nan_to_num().clamp_(max=SMALL_RATE) * STEPS
    small = table[at.long()].lerp(table[at.long() + 1], at.frac())
    return small.where(rate < SMALL_RATE, rate.sqrt() * (1 - 1 / (8 * rate) - 7 / (128 * rate**2)))
