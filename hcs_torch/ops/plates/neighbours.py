"""What adjacent wells do to each other: patches that go wrong together, and signal that spills over."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import combinations, product

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

from hcs_torch.ops.plates.scale import spread_about_zero
from hcs_torch.ops.segments import take, take_padded
from hcs_torch.ops.sort import MAD_TO_SD, median, robust_sd

SQUARE = (2, 2)
STREAKS = ((1, 5), (5, 1))  # longer than a square has wells, since libraries put related treatments in a line
ODD_WELL = 2.5  # SDs; noise puts a square of four wells beyond it on one plate in a million
FALSE_PATCH = 0.01  # the most squares that a plate's scattered hits may be expected to form by chance
FEWEST_IN_LINE = 6  # wells, for the median of a row or column to be no few hits'
GROWTH = 2  # wells by which a patch may reach beyond its square or streak, as a round one does
OVERLAP = 4  # wells over which the small patches of two replicates may cover each other

SOURCES = 128  # the strongest wells of a feature, whose neighbours show what spills
STRONG_SOURCE = 5.0  # SDs
FEWEST_SOURCES = 8
SPILL_EVIDENCE = 5.0  # standard errors; it is high because replicates repeat each pair of wells
MOST_SPILL = 0.5  # a neighbour that shows more is a relative of the source, or in a patch with it
SPILL_SCATTER = 2.0  # SDs by which neighbours may stray from what spills; relatives and strangers stray further


def odd_patches(grid: Tensor, treatment: Tensor, shapes: Sequence[tuple[int, int]]) -> Tensor:
    """Which wells of ``grid`` (features, plates, rows, columns) lie in a patch that is far too high or too low.

    Such wells fill one of the ``shapes``, each with another ``treatment`` (plates, rows, columns).

    >>> grid = torch.sin(torch.arange(96.0) ** 2).view(1, 1, 8, 12)
    >>> grid[..., 2:4, 5:8] = grid[..., 6, 1] = -9
    >>> int(odd_patches(grid, torch.arange(96).view(1, 8, 12), [SQUARE]).sum())
    6
    """
    grid = grid - median(grid.flatten(2))[..., None, None]
    grid = _less_line_medians(_less_line_medians(grid).mT).mT
    z = grid / spread_about_zero(grid.flatten(2))[..., None, None]
    wells = (~z.isnan()).sum((2, 3), keepdim=True)
    may_count = {
        shape: reduce(torch.logical_and, (a != b for a, b in combinations(_windows(treatment, shape), 2)))
        for shape in shapes
        if shape[0] <= grid.shape[2] and shape[1] <= grid.shape[3]
    }
    return _patches(z > ODD_WELL, may_count, wells) | _patches(z < -ODD_WELL, may_count, wells)


def as_low_nearby(grid: Tensor, patch: Tensor, margin: Tensor) -> Tensor:
    """The wells of ``grid`` (features, plates, rows, columns) that join a ``patch``, and are within ``margin`` as low.

    >>> grid = torch.tensor([[[[0.0, 0.2, 9, 0]]]])
    >>> as_low_nearby(grid, torch.tensor([[[[True, False, False, False]]]]), torch.tensor(1.0)).int().tolist()
    [[[[1, 1, 0, 0]]]]
    """
    is_low = grid < (median(grid.where(patch, torch.nan).flatten(2))[..., None, None] + margin)
    return _grown(patch, is_low, OVERLAP)


def _grown(patch: Tensor, allowed: Tensor, steps: int) -> Tensor:
    for _ in range(steps):
        patch = (max_pool2d(patch.float(), 3, stride=1, padding=1) > 0) & allowed
    return patch


def _windows(grid: Tensor, shape: tuple[int, int]) -> list[Tensor]:
    """For each well of a ``shape``, a view of what lies there, wherever the shape is put on the plates."""
    rows, columns = grid.shape[-2] - shape[0] + 1, grid.shape[-1] - shape[1] + 1
    return [grid[..., top : top + rows, left : left + columns] for top, left in product(*map(range, shape))]


def _less_line_medians(lines: Tensor) -> Tensor:
    return lines - median(lines).where((~lines.isnan()).sum(3) >= FEWEST_IN_LINE, 0)[..., None]


def _patches(odd: Tensor, may_count: dict[tuple[int, int], Tensor], wells: Tensor) -> Tensor:
    cores = torch.zeros_like(odd)
    for shape, allowed in may_count.items():
        is_filled = reduce(torch.logical_and, _windows(odd, shape), allowed)
        for window in _windows(cores, shape):
            window.logical_or_(is_filled)
    if not cores.any():
        return cores
    patch = _grown(cores, odd, GROWTH)
    scattered = (odd & ~patch).sum((2, 3), keepdim=True) / wells
    return patch & (wells * scattered**4 < FALSE_PATCH)


def spill_shares(z: Tensor, receivers: Tensor) -> Tensor:
    """The share (features, directions) of a well's ``z`` that shows in its neighbour; 0 unless that is clear.

    ``receivers`` (directions, wells) is each well's neighbour, or the number of wells if it has none that can tell.

    >>> z = torch.sin(torch.arange(400.0) ** 2)[None] / 10
    >>> z[0, ::20] += 30
    >>> z[0, 1::20] += 3
    >>> spill_shares(z, torch.arange(1, 401)[None]).round(decimals=2)
    tensor([[0.1000]])
    """
    size = z.abs().nan_to_num_()
    if (torch.threshold(size, STRONG_SOURCE, 0).sign_().sum(1) < FEWEST_SOURCES).all():
        return z.new_zeros((len(z), len(receivers)))
    strongest = size.topk(min(SOURCES, z.shape[1])).indices
    source = z.gather(1, strongest)[:, None]
    source = source.where(source.abs() > STRONG_SOURCE, math.nan)
    at = take(receivers, strongest).transpose(0, 1)
    received = pad(z, (0, 1), value=math.nan).gather(1, at.flatten(1)).view_as(at)
    ratio = received / source
    share, count = median(ratio), (~ratio.isnan()).sum(2)
    # A few ratios may agree by luck, but none is more precise than one SD of noise allows.
    error = robust_sd(ratio).maximum(1 / median(source.abs())) * (math.pi / 2 / count).sqrt()
    expected = share[..., None] * source
    scatter = MAD_TO_SD * median((received - expected).abs_())
    explains = scatter < (median(expected.abs()) / 2).clamp_(min=SPILL_SCATTER)
    is_clear = (count >= FEWEST_SOURCES) & (share.abs() > SPILL_EVIDENCE * error) & (share.abs() < MOST_SPILL)
    return share.where(is_clear & explains, 0)


def spilt(z: Tensor, shares: Tensor, givers: Tensor) -> Tensor:
    """What each well of ``z`` (features, wells) has from its neighbours ``givers`` (directions, wells)."""
    total = torch.zeros_like(z)
    for direction in shares.any(0).nonzero()[:, 0].tolist():
        total.addcmul_(take_padded(z, givers[direction]).nan_to_num_(), shares[:, direction, None])
    return total
