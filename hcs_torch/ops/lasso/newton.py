"""Batched Newton steps on sparse supports, for the Lasso."""

import torch
from torch import Tensor

from hcs_torch.kernels import fused
from hcs_torch.ops.blocks import split
from hcs_torch.ops.dispatch import on_cpu
from hcs_torch.ops.products import FEWEST_OPERATIONS, inner

ROUGHNESS = 0.12  # of a Hessian from a sample of the rows: a rougher one costs more in steps than it saves
TALL = 15_000  # rows; with fewer, a sample saves less and is taken with less roughness
GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over [0, 1), and so stand in for random numbers
MOVE_COST = 40  # multiply-adds that take as long as gathering and scaling one number
BATCHED_COST = 2  # of a multiply-add in many small products, against one in a single large product


def hessian(columns: Tensor, curvature: Tensor, index: Tensor, union: Tensor, room: int, rough: bool) -> Tensor:
    """X' diag(curvature) X (fits, width, width) over each fit's columns. Only the lower triangle is right.

    ``columns`` is (features, rows), ``curvature`` (fits, rows), ``index`` (fits, width) rises in each fit until
    its padding, and ``union`` (features,) marks the columns that any fit uses. Temporaries take about ``room`` bytes.

    A ``rough`` one may come from a sample of the rows. That bends a step, but not the point that the steps lead to,
    which the gradient alone decides.
    """
    used, local = union.nonzero()[:, 0], (union.cumsum(0) - 1).take(index)
    if rough:
        # The relative error is about sqrt(s width) if no sampled row stands for more than a share s of the curvature.
        share = (curvature / curvature.sum(1, keepdim=True)).amax(0)
        chance = share.mul_(index.shape[1] / ROUGHNESS**2 * max(TALL / len(share), 1)).clamp_(max=1)
        draws = torch.arange(len(chance), dtype=torch.float64, device=chance.device).mul_(GOLDEN).frac_()
        rows = (chance > draws).nonzero()[:, 0]
        if 0 < len(rows) < 0.7 * len(chance):
            sample = torch.cat([columns.index_select(0, part).index_select(1, rows) for part in used.split(16)])
            return _products(sample, curvature.index_select(1, rows).div_(chance[rows]), local, room)
    return _products(columns.index_select(0, used), curvature, local, room)


def _products(shared: Tensor, curvature: Tensor, local: Tensor, room: int) -> Tensor:
    """:func:`hessian` from the ``shared`` columns, of which each fit uses those numbered in ``local``."""
    fits, width = local.shape
    pairs = len(shared) * (len(shared) + 1) // 2
    pairs_cost_less = pairs * (fits + MOVE_COST) <= BATCHED_COST * fits * width * (width + MOVE_COST)
    return (_products_by_pair if pairs_cost_less else _products_by_fit)(shared, curvature, local, room)


def _products_by_pair(shared: Tensor, curvature: Tensor, local: Tensor, room: int) -> Tensor:
    """Where the fits use much the same columns, one matrix product over the products of their pairs serves them all."""
    (fits, width), rows = local.shape, shared.shape[1]
    first, second = torch.tril_indices(len(shared), len(shared), device=shared.device)
    parts = [
        inner(curvature, shared.index_select(0, first[block]).mul_(shared.index_select(0, second[block])))
        for block in split(len(first), 2 * rows * shared.element_size(), room)
    ]
    packed = torch.cat(parts, 1) if len(parts) > 1 else parts[0]
    entry = (local * (local + 1) >> 1)[:, :, None] + local[:, None, :]
    return packed.gather(1, entry.flatten(1)).view(fits, width, width)


def _products_by_fit(shared: Tensor, curvature: Tensor, local: Tensor, room: int) -> Tensor:
    (fits, width), rows = local.shape, shared.shape[1]
    root, parts = curvature.sqrt(), []
    for block in split(fits, width * rows * shared.element_size(), room):
        columns = shared.index_select(0, local[block].flatten()).view(-1, width, rows)
        parts.append(_grams(columns.mul_(root[block, None])))
    return torch.cat(parts)


def _grams_one_by_one(matrices: Tensor) -> Tensor | None:
    large = matrices[0].numel() * matrices.shape[1] >= FEWEST_OPERATIONS
    return torch.stack([inner(matrix, matrix) for matrix in matrices]) if large else None


@on_cpu(_grams_one_by_one)
def _grams(matrices: Tensor) -> Tensor:
    return matrices @ matrices.mT


@fused("newton")
def orthant_step(
    lower: Tensor, gradient: Tensor, coef: Tensor, sign: Tensor, free: Tensor, ridge: float, most_crossings: int
) -> Tensor:
    """Minimise g.d + d'Hd / 2 over the ``free`` coordinates (fits, width) while ``coef + d`` keeps its ``sign``.

    A coefficient that would cross 0 stops there and the rest are solved for again, up to ``most_crossings`` times.
    ``lower`` holds H's lower triangle; its diagonal is raised by ``ridge`` times the dtype's precision.
    """
    step = torch.zeros_like(gradient)
    fits = torch.arange(len(step), device=step.device)
    moved = torch.zeros_like(gradient)
    crossings = torch.zeros_like(fits)
    for _ in range(free.shape[1]):
        direction = _solve(lower, gradient, free, ridge)
        inward = -direction * sign
        reach = ((coef + moved) * sign / inward).where(inward > 0, torch.inf)
        share = reach.amin(1, keepdim=True).clamp_(0, 1)
        blocked = reach <= share
        moved = torch.where(blocked, -coef, moved + share * direction)
        step[fits] = moved
        crossings += share[:, 0] > 0  # turning back a coefficient that has only just been let in is no move
        again = ((share[:, 0] < 1) & (crossings < most_crossings)).nonzero()[:, 0]
        if not len(again):
            break
        # Along a Newton direction the model's gradient on the free coordinates shrinks in proportion.
        gradient, free = (gradient * (1 - share))[again], (free & ~blocked)[again]
        state = (fits, lower, coef, sign, moved, crossings)
        fits, lower, coef, sign, moved, crossings = (part.index_select(0, again) for part in state)
    return step


def _solve(lower: Tensor, gradient: Tensor, free: Tensor, ridge: float) -> Tensor:
    mask = free.to(lower.dtype)
    precision = torch.finfo(lower.dtype)
    system = (lower * mask[:, :, None]).mul_(mask[:, None, :])
    diagonal = system.diagonal(dim1=1, dim2=2)
    trace = diagonal.sum(1, keepdim=True) + precision.eps
    diagonal.mul_(1 + ridge * precision.eps).add_(1 - mask + precision.eps * trace)
    factor, failed = torch.linalg.cholesky_ex(system)
    descent = -gradient * mask
    half = torch.linalg.solve_triangular(factor, descent[:, :, None], upper=False)
    direction = torch.linalg.solve_triangular(factor.mT, half, upper=True)[:, :, 0]
    # The trace bounds the largest eigenvalue, so a plain proximal gradient step is always safe.
    return direction.where(failed[:, None] == 0, descent / trace)
