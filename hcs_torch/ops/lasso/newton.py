"""Batched Newton steps on sparse supports, for the Lasso."""

import torch
from torch import Tensor

from hcs_torch.kernels import fused
from hcs_torch.ops.blocks import split
from hcs_torch.ops.dispatch import on_cpu
from hcs_torch.ops.products import FEWEST_OPERATIONS, inner

TALL = 1500  # rows, from which a rough Hessian pools the light ones
LIGHT = 5e-4  # share of the curvature; with rows of less pooled, a fit takes no more steps than with exact Hessians
POOLED_ROWS = 3000  # that give their covariance as closely
NEGLIGIBLE = 0.05  # a row's curvature over the mean; a Hessian of fewer rows can do without those of less
MOST_HEAVY = 0.8  # share of the rows, beyond which picking them out saves nothing
COLUMN_BLOCK = 128  # columns that are copied at a time; a copy of more is slow to allocate
MOVE_COST = 40  # multiply-adds that take as long as gathering and scaling one number
BATCHED_COST = 2  # of a multiply-add in many small products, against one in a single large product


def hessian(columns: Tensor, curvature: Tensor, index: Tensor, room: int, rough: bool) -> Tensor:
    """X' diag(curvature) X (fits, width, width) over each fit's columns. Only the lower triangle is right.

    ``columns`` is (features, rows), of which the first is the intercept, and ``curvature`` (fits, rows). ``index``
    (fits, width) rises in each fit until its padding. Temporaries take about ``room`` bytes.

    A ``rough`` one is exact only in the rows that carry the curvature. That bends a step, but not the point that the
    steps lead to, which the gradient alone decides.
    """
    union = index.new_zeros(len(columns)).scatter_(0, index.flatten(), 1)
    used, local = union.nonzero()[:, 0], union.cumsum(0).sub_(1).take(index)
    if rough:
        share = (curvature / curvature.sum(1, keepdim=True)).amax(0)
        tall = len(share) >= TALL
        heavy = share >= share.max().clamp(max=LIGHT if tall else NEGLIGIBLE / len(share))
        rows = heavy.nonzero()[:, 0]
        if 0 < len(rows) < MOST_HEAVY * len(share):
            exact = _products(_pick(columns, used, rows), curvature.index_select(1, rows), local, room)
            return exact.add_(_pooled(columns, curvature * ~heavy, used, local)) if tall else exact
    return _products(columns.index_select(0, used), curvature, local, room)


def column_sums(weight: Tensor, columns: Tensor, used: Tensor) -> Tensor:
    """The sums (fits, used) of the ``used`` ones of ``columns`` (features, rows), under ``weight`` (fits, rows)."""
    return torch.cat([inner(weight, columns.index_select(0, part)) for part in used.split(COLUMN_BLOCK)], 1)


def _pick(columns: Tensor, used: Tensor, rows: Tensor) -> Tensor:
    return torch.cat([columns.index_select(0, part).index_select(1, rows) for part in used.split(COLUMN_BLOCK)])


def _pooled(columns: Tensor, curvature: Tensor, used: Tensor, local: Tensor) -> Tensor:
    """:func:`hessian` of many light rows: each fit has its own weighted mean of them, and all one covariance."""
    sums, tiny = column_sums(curvature, columns, used), torch.finfo(columns.dtype).tiny
    total, stride = sums[:, :1].clamp(min=tiny), max(columns.shape[1] // POOLED_ROWS, 1)
    weight = (curvature[:, ::stride] / total).sum(0)
    weight /= weight.sum().clamp(min=tiny)
    means, own = sums / total, sums.gather(1, local)
    centred = columns[:, ::stride].index_select(0, used).sub_(means.mean(0)[:, None]).mul_(weight.sqrt_())
    between = means - means.mean(0)
    covariance = inner(centred, centred).addmm_(between.T, between, alpha=-1 / len(means))
    spread = covariance.take(local[:, :, None] * len(used) + local[:, None, :]).mul_(total[:, :, None])
    return spread.addcmul_(own[:, :, None], (own / total)[:, None, :])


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
    fits = torch.arange(len(coef), device=coef.device)
    free, inward, crossings = free.to(coef.dtype), -sign, torch.zeros_like(coef[:, :1])
    descent, place, end = -gradient, coef * free, torch.empty_like(coef)
    start = place
    for _ in range(free.shape[1]):
        direction = _solve(lower, descent.mul_(free), free, ridge)
        # How many times over the whole step would take each coefficient to 0.
        pace = (direction * inward).div_(place.abs()).nan_to_num_(0, torch.inf)
        fastest = pace.amax(1, keepdim=True).clamp_(min=1)
        share, stays = fastest.reciprocal(), pace < fastest
        place = place.addcmul(direction, share).mul_(stays)
        end.index_copy_(0, fits, place)
        crossings += share.sign()  # turning back a coefficient that has only just been let in is no move
        again = ((fastest > 1) & (crossings < most_crossings)).nonzero()[:, 0]
        if not len(again):
            break
        # Along a Newton direction the model's gradient on the free coordinates shrinks in proportion.
        state = (fits, lower, descent.addcmul_(descent, share, value=-1), place, inward, free.mul_(stays), crossings)
        fits, lower, descent, place, inward, free, crossings = [part.index_select(0, again) for part in state]
    return end.sub_(start)


def _solve(lower: Tensor, descent: Tensor, free: Tensor, ridge: float) -> Tensor:
    precision = torch.finfo(lower.dtype).eps
    system = (lower * free[:, :, None]).mul_(free[:, None, :])
    diagonal = system.diagonal(dim1=1, dim2=2)
    trace = diagonal.sum(1, keepdim=True).add_(precision)
    diagonal.add_((1 - free).add_(trace, alpha=precision).add_(diagonal, alpha=ridge * precision))
    factor, failed = torch.linalg.cholesky_ex(system)
    half = torch.linalg.solve_triangular(factor, descent[:, :, None], upper=False)
    direction = torch.linalg.solve_triangular(factor.mT, half, upper=True)[:, :, 0]
    # The trace bounds the largest eigenvalue, so a plain proximal gradient step is always safe.
    return direction.where(failed[:, None] == 0, descent / trace) if failed.any() else direction
