"""Cosine similarity between profiles, and between the means of their groups."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from hcs_torch import progress
from hcs_torch.ops.blocks import budget, parallel_map, split
from hcs_torch.ops.products import inner

# A block of rows is multiplied by all others, which are read once a block. With many, so much room keeps blocks tall.
WIDE_BLOCK_BYTES, WIDE_FROM = 200 << 20, 10_000
STRETCH = 32  # similarities that one maximum stands for in the search for the highest


def unit_length(profiles: Tensor) -> Tensor:
    """``profiles`` (rows, features) scaled so that inner products are cosines. A row of zeros stays one."""
    return profiles / torch.linalg.vector_norm(profiles, dim=1, keepdim=True).clamp_(min=1e-30)


def group_means(profiles: Tensor, group: Tensor, groups: int) -> Tensor:
    """The mean (groups, features) of the ``profiles`` in each ``group`` (rows,). Group -1 is no group.

    >>> group_means(torch.tensor([[1.0], [9.0], [3.0]]), torch.tensor([0, -1, 0]), 1)
    tensor([[2.]])
    """
    ordered, rows = group.sort(stable=True)
    starts = torch.searchsorted(ordered, torch.arange(-1, groups, device=group.device))
    return embedding_bag(rows, profiles.contiguous(), starts, mode="mean")[1:]


def replicate_residuals(profiles: Tensor, treatment: Tensor, rows: Tensor) -> Tensor:
    """How the wells ``rows`` differ from their treatments' means, which holds their noise and none of their effect."""
    groups = int(treatment.max()) + 1
    return profiles[rows] - group_means(profiles, treatment, groups)[treatment[rows]]


def mean_cosine(unit_mean: Tensor, size: Tensor) -> Tensor:
    """The mean cosine over all pairs among ``size`` unit vectors, from their mean (groups, features). NaN for one."""
    return ((size * unit_mean.square().sum(1) - 1) / (size - 1)).where(size > 1, torch.nan)


def nearest_neighbours(unit: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """For each of the profiles ``unit``, the cosines and rows (profiles, count) of the closest others, closest first.

    >>> nearest_neighbours(unit_length(torch.tensor([[1.0, 0], [0, 1], [2, 1]])), 1)[1].flatten().tolist()
    [2, 2, 0]
    """
    rows = len(unit)
    padded = pad(unit, (0, 0, 0, -rows % STRETCH))

    def search(block: slice) -> tuple[Tensor, Tensor]:
        cosines = inner(unit[block], padded)
        cosines[:, rows:] = -torch.inf
        cosines[:, block].fill_diagonal_(-torch.inf)
        advance(len(cosines))
        return _highest(cosines, count)

    room = budget(unit.device, WIDE_BLOCK_BYTES if rows > WIDE_FROM else None)
    with progress.task("Finding neighbours", rows) as advance:
        parts = parallel_map(search, split(rows, 4 * len(padded) + 16 * STRETCH * count, room), unit.device)
    return torch.cat([cosines for cosines, _ in parts]).clamp_(-1, 1), torch.cat([found for _, found in parts])


def _highest(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """``values.topk(count)``. The highest values lie in the stretches with the highest maxima, so search only those."""
    stretches = values.shape[1] // STRETCH
    if stretches <= 2 * count:
        return values.topk(count)
    best = values.unflatten(1, (STRETCH, stretches)).amax(1).topk(count, sorted=False).indices
    candidates = (best[:, :, None] + stretches * torch.arange(STRETCH, device=values.device)).flatten(1)
    highest, places = values.gather(1, candidates).topk(count)
    return highest, candidates.gather(1, places)
