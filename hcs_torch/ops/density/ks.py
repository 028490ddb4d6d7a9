"""Two-sample Kolmogorov-Smirnov distances between all pairs of wells, for all features at once."""

import torch
from torch import Tensor

from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.segments import padded_members, take
from hcs_torch.ops.sort import sort_with

RUN = 16  # sorted cells whose counts are summed by adding rows, which is several times quicker than torch's cumsum
ROUNDS_EXACTLY = 1 << 21  # while n_a n_b is below this, float32 is within a half of the integer c_a n_b - c_b n_a


def ks_distances(values: Tensor, well: Tensor) -> Tensor:
    """D = sup |F_a - F_b| (features, wells, wells) between the wells' empirical distributions, exactly.

    ``values`` (features, cells) is finite, and ``well`` (cells,) numbers the wells from 0 without gaps. F_a - F_b
    peaks at a value of well a, so each cell is compared once with each well: the cost grows with cells x wells,
    not with the number of pairs. Ties count at the end of their run.

    >>> ks_distances(torch.tensor([[1.0, 2.0, 2.0, 3.0]]), torch.tensor([0, 0, 1, 1]))[0, 0]
    tensor([0.0000, 0.5000], dtype=torch.float64)
    """
    sizes = torch.bincount(well)
    wells, cells = len(sizes), len(well)
    members = padded_members(well, wells)
    members = members.where(members < cells, members[:, :1]).T.contiguous()  # a repeated cell moves no peak
    dtype = torch.float32 if len(members) ** 2 < ROUNDS_EXACTLY else torch.float64
    ratio = (sizes / sizes[:, None].double()).to(dtype)
    numbers = torch.arange(cells, dtype=torch.int32, device=well.device)

    def lowest(block: slice) -> Tensor:
        ordered, order = sort_with(values[block].contiguous(), numbers)
        order = order.long()
        counts, row = _running_counts(well.expand_as(order).gather(1, order), wells, dtype)
        row = torch.empty_like(order).scatter_(1, order, row.gather(1, _ends_of_ties(ordered)))
        at_cells = take(row, members).flatten(1).T.flatten()
        seen = counts.index_select(0, at_cells).view(len(members), wells, len(order), wells)
        in_own_well = seen.diagonal(dim1=1, dim2=3).mT.clone(memory_format=torch.contiguous_format)[..., None]
        return seen.addcmul_(in_own_well, ratio[:, None], value=-1).amin(0).transpose(0, 1)  # of c_b - c_a n_b / n_a

    bytes_each = 2 * (cells + members.numel()) * (wells * dtype.itemsize + 24)  # twice, as they are read at random
    gaps = torch.cat(in_blocks(lowest, len(values), bytes_each, values.device, "Comparing wells")).double()
    ahead = (gaps * sizes[:, None]).round_().abs_() / (sizes * sizes[:, None])
    return torch.maximum(ahead, ahead.mT)


def _running_counts(well: Tensor, wells: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Each well's count (rows, wells) up to each place of the sorted ``well`` (features, cells), and its row."""
    features, cells = well.shape
    runs = -(-cells // RUN)
    place = torch.arange(cells, device=well.device)
    row = (place % RUN * runs + place // RUN) * features + torch.arange(features, device=well.device)[:, None]
    counts = torch.zeros((RUN, runs, features, wells), dtype=dtype, device=well.device)
    counts.view(-1).index_fill_(0, well.add(row, alpha=wells).flatten(), 1)
    counts[0, 1:] += counts.sum(0)[:-1].cumsum(0)
    for step in range(1, RUN):
        counts[step] += counts[step - 1]
    return counts.view(-1, wells), row


def _ends_of_ties(ordered: Tensor) -> Tensor:
    """For each place of the sorted rows, the last place with the same value."""
    cells = ordered.shape[1]
    place = torch.arange(cells, device=ordered.device).expand_as(ordered)
    tied = torch.nn.functional.pad(ordered[:, 1:] == ordered[:, :-1], (0, 1))
    return place.masked_fill(tied, cells).flip(1).cummin(1).values.flip(1)
