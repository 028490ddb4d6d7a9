"""Agreement between groupings of the same items."""

import torch
from torch import Tensor


def adjusted_rand(groupings: Tensor, reference: Tensor, groups: int) -> Tensor:
    """The adjusted Rand index of each row of ``groupings`` (n, items) with ``reference`` (items,): 1 if they agree.

    Both number their groups from 0, below ``groups``.

    >>> adjusted_rand(torch.tensor([[1, 1, 0, 0], [0, 1, 0, 1]]), torch.tensor([0, 0, 1, 1]), 2)
    tensor([ 1.0000, -0.5000], dtype=torch.float64)
    """
    cell = groupings * groups + reference
    table = cell.new_zeros((len(cell), groups * groups)).scatter_add_(1, cell, torch.ones_like(cell))
    square = table.view(-1, groups, groups)
    both, in_grouping, in_reference = (
        (part * (part - 1)).sum(1).double() for part in (table, square.sum(2), square.sum(1))
    )
    by_chance = in_grouping * in_reference / max(len(reference) * (len(reference) - 1), 1)
    room = (in_grouping + in_reference) / 2 - by_chance
    return ((both - by_chance) / room).where(room > 0, 1.0)
