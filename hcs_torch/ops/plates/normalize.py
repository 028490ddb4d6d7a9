"""Plate normalisation and plate quality, for all plates and features at once."""

import torch
from torch import Tensor

from hcs_torch.ops.segments import Segments, take, take_padded
from hcs_torch.ops.sort import MAD_TO_SD, median

ROUNDING = 1e-12  # a spread this small beside the values is rounding, and counts as none
POLISH_TOLERANCE = 1e-5
POLISH_SWEEPS = 200
FEWEST_REFERENCES = 3  # wells; two always lie one MAD from their median
FEWEST_PAIRS = 3  # two points always correlate perfectly


def robust_z(values: Tensor, plate: Tensor, reference: Tensor) -> Tensor:
    """(x - median) / (1.4826 MAD), both of the plate's reference wells; NaN on a plate whose MAD is 0.

    ``values`` is (features, wells), ``plate`` (wells,), and ``reference`` (plates, most) holds padded well numbers.

    >>> robust_z(torch.tensor([[1.0, 2.0, 3.0]]), torch.tensor([0, 0, 0]), torch.tensor([[0, 1, 2]]))
    tensor([[-0.6745,  0.0000,  0.6745]])
    """
    centre, spread = _centre_and_spread(take_padded(values, reference))
    spread = spread.where(spread > ROUNDING * centre.abs(), torch.nan)
    return (values - take(centre, plate)).div_(take(spread, plate))


def b_score(values: Tensor, plate: Tensor, row: Tensor, column: Tensor, grid: Tensor) -> Tensor:
    """Residuals of a median polish of each plate's reference wells, over their scaled MAD (Brideau et al. 2003).

    ``grid`` (plates, rows, columns) holds the well numbers of the reference wells, and padding elsewhere.
    """
    reference = take_padded(values, grid)
    overall = median(reference.flatten(2))
    residual, row_effect, column_effect = median_polish((reference - overall[..., None, None]).flatten(0, 1))
    rows, columns = grid.shape[1:]
    fitted = take(overall, plate) + take(row_effect.view(len(values), -1), plate * rows + row)
    fitted += take(column_effect.view(len(values), -1), plate * columns + column)
    spread = _centre_and_spread(residual.flatten(1))[1].view_as(overall)
    size = reference.flatten(2).abs().nanmean(2)
    return (values - fitted).div_(take(spread.where(spread > ROUNDING * size, torch.nan), plate))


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


def replicate_correlation(values: Tensor, reagent: Tensor, reagents: Segments, members: Tensor) -> Tensor:
    """Pearson's r (features, plates) between a plate's wells and the mean of the other wells of their reagents."""
    present, filled = (~values.isnan()).to(values.dtype), values.nan_to_num()
    replicates = take(reagents.sum(present), reagent) - present
    others = ((take(reagents.sum(filled), reagent) - filled) / replicates).where(replicates > 0, torch.nan)
    own, other = take_padded(values + others * 0, members), take_padded(others + values * 0, members)
    own, other = own - own.nanmean(2, keepdim=True), other - other.nanmean(2, keepdim=True)
    r = (own * other).nansum(2) / (own.square().nansum(2) * other.square().nansum(2)).sqrt()
    return r.where((~own.isnan()).sum(2) >= FEWEST_PAIRS, torch.nan)


def _centre_and_spread(values: Tensor) -> tuple[Tensor, Tensor]:
    centre = median(values)
    spread = MAD_TO_SD * median((values - centre[..., None]).abs_())
    return centre, spread.where(values.shape[-1] - values.isnan().sum(-1) >= FEWEST_REFERENCES, torch.nan)


def moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the sample variance of the last axis, ignoring NaN; the variance of one value is NaN."""
    count, mean = (~values.isnan()).sum(-1), values.nanmean(-1)
    return mean, (values - mean[..., None]).square_().nansum(-1) / (count - 1).clamp(min=0)
