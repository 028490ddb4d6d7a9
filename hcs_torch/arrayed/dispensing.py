"""Plates of which a part is dead, as a dispenser leaves them when it runs dry or some of its tips clog."""

import math

import torch
from torch import Tensor

from hcs_torch.ops.sort import MAD_TO_SD, mad, median, quantile, sort

FEWEST_IN_LINE = 6  # samples, for the median of a row or column to be no few hits'
LEAST_PART = 0.2  # of the rows or columns; the position model copes with fewer
LEAST_DROP = 0.5  # of the signal; an edge or a shift between halves takes less, and is corrected
NOISIER_LINES = 0.75  # the quantile of the lines' spreads that stands for the living part


def split_of_plates(grid: Tensor) -> tuple[Tensor, Tensor]:
    """The widest gap that parts a plate's rows, or its columns, into two groups, and whether it halves the signal.

    ``grid`` is (features, plates, rows, columns), and both results are (features, plates). The gap is in SDs of the
    wells within a line. A gradient has none, however steep it is.

    >>> grid = 100 + torch.sin(torch.arange(192.0) ** 2).view(1, 2, 8, 12)
    >>> grid[0, 1, 4:] /= 10
    >>> gap, halved = split_of_plates(grid)
    >>> (gap > 3).tolist(), halved.tolist()
    ([[False, True]], [[False, True]])
    """
    (of_rows, rows_halved), (of_columns, columns_halved) = _split_of_lines(grid), _split_of_lines(grid.mT)
    return of_rows.maximum(of_columns), rows_halved.where(of_rows > of_columns, columns_halved)


def _split_of_lines(lines: Tensor) -> tuple[Tensor, Tensor]:
    lines = lines.where((~lines.isnan()).sum(3, keepdim=True) >= FEWEST_IN_LINE, math.nan).contiguous()
    levels, noise = sort(median(lines)), MAD_TO_SD * quantile(mad(lines), NOISIER_LINES)
    below = torch.arange(1, levels.shape[2], device=lines.device)
    count = (~levels.isnan()).sum(2, keepdim=True)
    is_part = torch.minimum(below, count - below) >= (LEAST_PART * count).clamp(min=2)
    gap, at = levels.diff(dim=2).where(is_part, 0).max(2, keepdim=True)
    signal = torch.maximum(levels.gather(2, at).abs(), levels.gather(2, at + 1).abs())
    return (gap[..., 0] / noise).nan_to_num_(0, 0), (gap > LEAST_DROP * signal)[..., 0]
