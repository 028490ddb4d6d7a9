"""Haralick's 13 texture statistics of each object (Haralick, Shanmugam and Dinstein 1973)."""

import math

import torch
from torch import Tensor

from hcs_torch.ops.morphology.objects import Features, Objects, pick

LEVELS = 32  # a nucleus has a few hundred pairs of pixels: more levels would leave its matrix nearly empty
DISTANCES = (1, 3)
DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))
STATISTICS = (
    *("asm", "contrast", "correlation", "variance", "idm", "sum_average", "sum_variance", "sum_entropy", "entropy"),
    *("difference_variance", "difference_entropy", "imc1", "imc2"),
)
_CELLS = LEVELS * (LEVELS + 1) // 2  # of a symmetric matrix


def haralick(objects: Objects, images: Tensor, low: float, high: float) -> Features:
    """52 features: each statistic's mean and range over the four directions, at each distance.

    ``images`` are cut into :data:`LEVELS` even levels from ``low`` to ``high``.
    """
    offsets = [(down * distance, right * distance) for distance in DISTANCES for down, right in DIRECTIONS]
    found = by_offset(objects, images, low, high, offsets).unflatten(1, (len(DISTANCES), len(DIRECTIONS)))
    summaries = {"mean": found.mean(2), "range": found.amax(2) - found.amin(2)}
    return {
        f"{name}_d{distance}_{kind}": values[row, column]
        for kind, values in summaries.items()
        for column, distance in enumerate(DISTANCES)
        for row, name in enumerate(STATISTICS)
    }


def by_offset(objects: Objects, images: Tensor, low: float, high: float, offsets: list[tuple[int, int]]) -> Tensor:
    """The statistics (13, offsets, objects), in bits, of pairs that lie wholly in an object; NaN where it has none.

    Only half of each symmetric matrix is counted, with the objects innermost so that its sums are sums of rows.

    >>> stripe = Objects.of(torch.ones(1, 1, 3, dtype=torch.int32), 1)
    >>> by_offset(stripe, torch.tensor([[[0.0, 2.0, 2.0]]]), 0, 32, [(0, 1)])[:2].flatten().tolist()
    [0.375, 2.0]
    """
    device, count = images.device, objects.count
    level = (objects.values(images) - low).mul_(LEVELS / (high - low)).clamp_(0, LEVELS - 1).int()
    owner = objects.owner.int()[:, None]
    canvas = objects.canvas(level + owner * (LEVELS + 1), -1)

    # A pair's cell, by this pixel's level and 1 + its neighbour's. Padding and strangers fall in one more cell.
    lesser, greater = torch.triu_indices(LEVELS, LEVELS, device=device)
    cell = torch.full((LEVELS + 1, LEVELS + 2), _CELLS, dtype=torch.int32, device=device)
    cell[lesser, greater + 1] = cell[greater, lesser + 1] = torch.arange(_CELLS, dtype=torch.int32, device=device)
    cell *= count
    row = level.masked_fill_(objects.inside == 0, LEVELS).mul_(LEVELS + 2)
    base, ones = owner * (LEVELS + 1) - 1, objects.inside.flatten()
    margins = torch.stack([lesser, greater, LEVELS + greater - lesser, 2 * LEVELS + greater + lesser])
    diagonal = cell.diagonal(1)[:LEVELS] // count

    sums = images.new_zeros((len(offsets), 4 * LEVELS, count))  # margins, then the sum of squared counts
    # In float64: the information measures are small differences of entropies.
    whole = torch.arange(int(objects.size.max()) + 1, dtype=torch.float64, device=device)
    table, c_log_c = torch.xlogy(whole, whole), []
    for offset, into in zip(offsets, sums, strict=True):
        pair = pick(cell, objects.neighbours(canvas, *offset).sub_(base).clamp_(0, LEVELS + 1).add_(row)).add_(owner)
        counts = images.new_zeros((_CELLS + 1) * count).index_add_(0, pair.flatten(), ones).view(-1, count)[:-1]
        for margin in margins:  # of whole numbers, so exact in any order
            into.index_add_(0, margin, counts)
        c_log_c.append(pick(table, counts.int()).sum(0))
        into[-1] = counts.square_().sum(0) + counts.index_select(0, diagonal).sum(0)
    return _statistics(sums.double(), torch.stack(c_log_c))


def _statistics(sums: Tensor, c_log_c: Tensor) -> Tensor:
    margins, squares = sums[:, :-1], sums[:, -1]
    terms = margins.clamp(min=1).log_().mul_(margins).split([LEVELS, LEVELS, 2 * LEVELS - 1], 1)
    single, difference = margins[:, :LEVELS], margins[:, LEVELS : 2 * LEVELS]
    k = torch.arange(LEVELS, dtype=torch.float64, device=sums.device)
    powers = torch.stack([k, k * k, 1 / (1 + k * k)])
    pairs = difference.sum(1)

    def entropy(total: Tensor, n: Tensor) -> Tensor:
        return ((n.log() - total / n) / math.log(2)).clamp(min=0)

    mean, mean_square = (powers[:2] @ single).unbind(1)
    mean, mean_square = mean / (2 * pairs), mean_square / (2 * pairs)
    gap, contrast, idm = ((powers @ difference) / pairs[:, None]).unbind(1)
    variance = mean_square - mean.square()
    even = variance == 0  # one level throughout, where rounding would leave an entropy just above 0
    h_single = entropy(terms[0].sum(1), 2 * pairs).masked_fill_(even, 0)
    h_pair = (entropy(c_log_c, pairs) + 1 - difference[:, 0] / pairs).masked_fill_(even, 0)
    shared = (2 * h_single - h_pair).clamp(min=0)
    return torch.stack(
        [
            squares / (2 * pairs.square()),
            contrast,
            (1 - contrast / (2 * variance)).masked_fill_(even, 1),
            variance,
            idm,
            2 * mean,
            4 * variance - contrast,
            entropy(terms[2].sum(1), pairs).masked_fill_(even, 0),
            h_pair,
            contrast - gap.square(),
            entropy(terms[1].sum(1), pairs).masked_fill_(even, 0),
            (-shared / h_single).masked_fill_(even, 0),
            (-torch.expm1(-2 * shared)).sqrt(),
        ]
    )
