"""Logarithms of factorials, for hypergeometric tails."""

from functools import lru_cache

import torch
from torch import Tensor


class LogFactorials:
    """A table of ln n! for whole numbers up to ``largest``.

    >>> table = LogFactorials(5, torch.device("cpu"))
    >>> table.choose(torch.tensor([5, 3]), torch.tensor([2, 3])).exp().round()
    tensor([10.,  1.], dtype=torch.float64)
    """

    def __init__(self, largest: int, device: torch.device) -> None:
        self.table = _on_host(largest).to(device)

    def of(self, n: Tensor) -> Tensor:
        """ln n!"""
        return self.table.index_select(0, n.flatten()).view(n.shape)

    def falling(self, n: Tensor, terms: Tensor) -> Tensor:
        """ln n (n - 1) ... (n - ``terms`` + 1); with more terms than n, ln n!"""
        return self.of((n - terms).clamp_(min=0)).neg_().add_(self.of(n))

    def choose(self, n: Tensor, k: Tensor) -> Tensor:
        """ln of the binomial coefficient, for ``k`` from 0 to ``n``."""
        return self.falling(n, k).sub_(self.of(k))


@lru_cache(1)  # every block of columns asks for the same
def _on_host(largest: int) -> Tensor:
    """Every device then has the same values, and a GPU need not compile its own lgamma."""
    return torch.arange(1, largest + 2, dtype=torch.float64, device="cpu").lgamma()
