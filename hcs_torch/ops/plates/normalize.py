"""Plate normalisation and plate quality, for all plates and features at once."""

import torch
from torch import Tensor

from hcs_torch.ops.segments import take, take_padded
from hcs_torch.ops.sort import MAD_TO_SD, median

ROUNDING = 1e-12  # a spread this small beside the values is rounding, and counts as none
POLISH_TOLERANCE = 1e-5
POLISH_SWEEPS = 200
FEWEST_REFERENCES = 3  # wells; two always lie one MAD from their median
ENOUGH_VALUES = 8192  # to know a spread within about 1%


def present(values: Tensor, axis: int = -1) -> Tensor:
    """How many of ``values`` along an axis are finite, as floats: arithmetic is several times quicker than ``isnan``.

    >>> present(torch.tensor([1.0, torch.nan, 0.0]))
    tensor(2.)
    """
    return values.shape[axis] - values.mul(0).nan_to_num_(1).sum(axis).float()


def thinned(values: Tensor) -> Tensor:
    """Enough of a long last axis for a rough median, evenly spread over the rows and columns of any plate.

    >>> thinned(torch.ones(120_000)).shape, thinned(torch.ones(40_000)).shape
    (torch.Size([9231]), torch.Size([40000]))
    """
    steps = range(values.shape[-1] // ENOUGH_VALUES, 0, -1)
    return values[..., :: next((step for step in steps if step % 2 and step % 3), 1)]


def centre_and_spread(reference: Tensor) -> tuple[Tensor, Tensor]:
    """The median and the scaled MAD of the last axis, as the robust z takes them; the spread is NaN if it is 0.

    >>> centre_and_spread(torch.tensor([1.0, 2.0, 3.0]))
    (tensor(2.), tensor(1.4826))
    """
    centre = median(reference)
    spread = MAD_TO_SD * median((reference - centre[..., None]).abs_())
    usable = ((~reference.isnan()).sum(-1) >= FEWEST_REFERENCES) & (spread > ROUNDING * centre.abs())
    return centre, spread.where(usable, torch.nan)


def b_score(values: Tensor, plate: Tensor, row: Tensor, column: Tensor, grid: Tensor) -> tuple[Tensor, Tensor]:
    """Residuals of a median polish of each plate's reference wells, over their scaled MAD (Brideau et al. 2003).

    ``grid`` (plates, rows, columns) holds the well numbers of the reference wells, and padding elsewhere.
    Returns the scores (features, wells) and that MAD (features, plates).
    """
    reference = take_padded(values, grid)
    overall = median(reference.flatten(2))
    residual, row_effect, column_effect = median_polish((reference - overall[..., None, None]).flatten(0, 1))
    rows, columns = grid.shape[1:]
    fitted = take(overall, plate) + take(row_effect.view(len(values), -1), plate * rows + row)
    fitted += take(column_effect.view(len(values), -1), plate * columns + column)
    spread = centre_and_spread(residual.flatten(1))[1].view_as(overall)
    size = reference.flatten(2).abs().nanmean(2)
    spread = spread.where(spread > ROUNDING * size, torch.nan)
    return (values - fitted).div_(take(spread, plate)), spread


def median_polish(tables: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Tukey's median polish of ``tables`` (n, rows, columns), rows first: residuals, row and column effects.

    The overall level is folded into the row effects. A row or column without values has no effect of its own.
    """
    residuals = tables.clone()
    row_effect, column_effect = tables.new_zeros(tables.shape[:2]), tables.new_zeros((len(tables), tables.shape[2]))
    live = torch.arange(len(tables), device=tables.device)
    left, before = tables.clone(), tables.new_zeros(len(tables))
    for sweep in range(POLISH_SWEEPS):
        by_row = median(left)
        by_column = median(left.sub_(by_row[:, :, None]).mT)
        left.sub_(by_column[:, None, :])
        level = median(column_effect[live])[:, None]
        row_effect[live] += by_row + level
        column_effect[live] += by_column - level
        total = left.abs().nansum((1, 2))
        going = (total > 0) & ((total - before).abs() >= POLISH_TOLERANCE * total) & (sweep < POLISH_SWEEPS - 1)
        if len(kept := going.nonzero()[:, 0]) < len(live):
            residuals[live] = left
            live, left, total = live[kept], left[kept], total[kept]
        before = total
        if not len(live):
            break
    return residuals, row_effect.where(~row_effect.isnan(), median(row_effect)[:, None]), column_effect.nan_to_num_()


def separation(positive: Tensor, negative: Tensor) -> tuple[Tensor, Tensor]:
    """Z' and SSMD between two sets of wells along the last axis, ignoring NaN.

    Z' = 1 - 3 (sd_p + sd_n) / |mean_p - mean_n|;  SSMD = (mean_p - mean_n) / sqrt(sd_p^2 + sd_n^2).
    """
    (mean_p, variance_p), (mean_n, variance_n) = moments(positive), moments(negative)
    gap = mean_p - mean_n
    z_prime = 1 - 3 * (variance_p.sqrt() + variance_n.sqrt()) / gap.abs()
    ssmd = gap / (variance_p + variance_n).sqrt()
    return z_prime.where(z_prime.isfinite(), torch.nan), ssmd.where(ssmd.isfinite(), torch.nan)


def correlation(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Pearson's r along the last axis, over the pairs in which neither value is NaN, and the number of those."""
    first, second = first + second * 0, second + first * 0
    first, second = first - first.nanmean(-1, keepdim=True), second - second.nanmean(-1, keepdim=True)
    r = (first * second).nansum(-1) / (first.square().nansum(-1) * second.square().nansum(-1)).sqrt()
    return r, (~first.isnan()).sum(-1)


def moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the sample variance of the last axis, ignoring NaN; the variance of one value is NaN."""
    count, mean = (~values.isnan()).sum(-1), values.nanmean(-1)
    return mean, (values - mean[..., None]).square_().nansum(-1) / (count - 1).clamp(min=0)
