"""Smooth trends across a plate. Unlike effects of rows and columns, they reach places where only controls lie."""

import torch
from torch import Tensor

from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.segments import padded_members, take, take_padded
from hcs_torch.ops.sort import MAD_TO_SD, median

HUBER, TUKEY = 1.0, 4.0  # in SDs: the first steps only bound a hit's pull, and the later ones drop it
HUBER_STEPS, TUKEY_STEPS = 4, 3
EVIDENCE = 25.0  # chi-squared on the 6 degrees of freedom of a surface; chance passes it 3 times in 10,000
RIDGE = 1e-3  # of a well, so that terms which the layout cannot tell apart stay finite


def trend_effects(values: Tensor, plate: Tensor, row: Tensor, column: Tensor, weight: Tensor, apart: Tensor) -> Tensor:
    """What a quadratic in row and column, and the outermost ring of wells, add to ``values`` (features, wells).

    Each plate and feature has its own robust fit, which counts only where it is far beyond chance. A well's ``weight``
    is its share of a treatment, and 0 leaves it out of the fit. The wells marked ``apart``, the controls, may differ
    from the others by a constant, so that what all treatments share is not taken for a trend. Values may be NaN.

    >>> well = torch.arange(96)
    >>> values = torch.sin(well * 78.233)[None] / 10 + well % 12
    >>> effects = trend_effects(values, well * 0, well // 12, well % 12, torch.ones(96), apart=well % 12 < 2)
    >>> round(float(effects[0, 11] - effects[0, 0]))
    11
    """
    members = padded_members(plate, int(plate.max()) + 1)
    terms = take_padded(_terms(row, column, apart), members).nan_to_num_().permute(1, 2, 0)  # plates, wells, terms
    products = (terms[..., None] * terms[..., None, :]).flatten(2)
    weights = take_padded(weight[None].float(), members).nan_to_num_().transpose(0, 1)
    places = members.flatten().argsort(stable=True)[: len(plate)]

    def fit(block: slice) -> Tensor:
        gridded = take_padded(values[block].float(), members).transpose(0, 1)
        return take(_surfaces(gridded, terms, products, weights).transpose(0, 1).flatten(1), places)

    return torch.cat(in_blocks(fit, len(values), 48 * members.numel(), values.device, "Position")).to(values.dtype)


def _terms(row: Tensor, column: Tensor, apart: Tensor) -> Tensor:
    """The two levels and the six terms of position (terms, wells), over the part of the plate that is in use."""
    down, across = (2 * (axis - axis.min()) / (axis.max() - axis.min()).clamp(min=1) - 1 for axis in (row, column))
    rim = (down.abs() == 1) | (across.abs() == 1)
    return torch.stack([(~apart).float(), apart.float(), down, across, down**2, across**2, down * across, rim.float()])


def _surfaces(values: Tensor, terms: Tensor, products: Tensor, prior: Tensor) -> Tensor:
    """Iteratively reweighted least squares on ``values`` (plates, features, wells)."""
    count = terms.shape[2]
    fitted = values.isfinite() & (prior > 0)
    values = values.where(fitted, torch.nan)
    values = values - median(values)[..., None]
    residual, values = values, values.nan_to_num()
    ridge = RIDGE * torch.eye(count, dtype=torch.float64, device=values.device)
    for step in range(HUBER_STEPS + TUKEY_STEPS):
        size = residual.abs() / _noise(residual)
        robust = (HUBER / size).clamp_(max=1) if step < HUBER_STEPS else (1 - (size / TUKEY) ** 2).clamp_(min=0) ** 2
        weight = robust.nan_to_num_(1).mul_(prior).mul_(fitted)
        gram = (weight @ products).unflatten(2, (count, count)).double() + ridge
        coefficients = torch.linalg.solve_ex(gram, ((weight * values) @ terms).double()).result.float()
        residual = (values - coefficients @ terms.mT).where(fitted, torch.nan)

    surface = coefficients[..., 2:] @ terms[..., 2:].mT
    levels = terms[..., :2]
    beyond_levels = surface - ((weight * surface) @ levels / (weight @ levels).clamp(min=RIDGE)) @ levels.mT
    wells = fitted.sum(2, keepdim=True)
    variance = _noise(residual).square() * wells / (wells - 2 * count).clamp(min=1)  # a robust fit hugs few wells
    evidence = ((weight * beyond_levels.square()).sum(2, keepdim=True) / variance).nan_to_num_(0)
    surface -= (weight * surface).sum(2, keepdim=True) / weight.sum(2, keepdim=True).clamp(min=RIDGE)
    return surface * (evidence > EVIDENCE)


def _noise(residual: Tensor) -> Tensor:
    return MAD_TO_SD * median(residual.abs())[..., None]
