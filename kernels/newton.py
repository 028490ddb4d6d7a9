"""The Lasso's Newton step, fused: each program factorises and re-solves one fit's system in registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hcs_torch.kernels import LAUNCH

WIDEST = 64  # wider systems are no longer bound by launches, and are slow to compile


@triton.jit(do_not_specialize=["width"])
def orthant_kernel(
    lower: tl.tensor,
    gradients: tl.tensor,
    coefs: tl.tensor,
    signs: tl.tensor,
    frees: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    RIDGE: tl.constexpr,
    PRECISION: tl.constexpr,
    CROSSINGS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """One program a fit."""
    fit = tl.program_id(0).to(tl.int64)
    at = tl.arange(0, WIDTH)
    inside, row, column = at < width, at[:, None], at[None, :]
    gradient = tl.load(gradients + fit * width + at, mask=inside, other=0)
    coef = tl.load(coefs + fit * width + at, mask=inside, other=0)
    sign = tl.load(signs + fit * width + at, mask=inside, other=0)
    free = tl.load(frees + fit * width + at, mask=inside, other=0) != 0
    entries = lower + (fit * width + tl.maximum(row, column)) * width + tl.minimum(row, column)

    moved = tl.zeros_like(gradient)
    crossings = 0
    while crossings < CROSSINGS:
        system = tl.load(entries, mask=free[:, None] & free[None, :], other=0)
        diagonal = tl.sum(tl.where(row == column, system, 0), 1)
        trace = tl.sum(diagonal) + PRECISION
        diagonal = diagonal * (1 + RIDGE) + tl.where(free, 0, 1) + PRECISION * trace
        system = tl.where(row == column, diagonal[:, None], system)
        descent = tl.where(free, -gradient, 0)

        # Gauss-Jordan elimination, which needs no pivoting on a positive definite system.
        direction, least, step = descent, trace, 0
        while (step < width) & (least > 0):
            below = tl.sum(tl.where(column == step, system, 0), 1)
            pivot = tl.sum(tl.where(at == step, below, 0))
            least = tl.minimum(least, pivot)
            pivot = tl.where(pivot > 0, pivot, 1)
            factor = below / pivot
            pivot_entry = tl.sum(tl.where(at == step, direction, 0))
            direction = tl.where(at == step, pivot_entry / pivot, direction - factor * pivot_entry)
            along = tl.sum(tl.where(row == step, system, 0), 0)[None, :]
            system = tl.where(row == step, along / pivot, system - factor[:, None] * along)
            step += 1
        direction = tl.where(least > 0, direction, descent / trace)

        inward = -direction * sign
        reach = tl.where(inward > 0, (coef + moved) * sign / tl.where(inward > 0, inward, 1), 2)
        share = tl.minimum(tl.maximum(tl.min(reach), 0), 1)
        blocked = reach <= share
        moved = tl.where(blocked, -coef, moved + share * direction)
        gradient *= 1 - share
        free &= ~blocked
        crossings += tl.where((share < 1) & (tl.max(blocked.to(tl.int32)) > 0), (share > 0).to(tl.int32), CROSSINGS)
    tl.store(out + fit * width + at, moved, mask=inside)


def orthant_step(
    lower: Tensor, gradient: Tensor, coef: Tensor, sign: Tensor, free: Tensor, ridge: float, crossings: int
) -> Tensor | None:
    """Stand in for :func:`hcs_torch.ops.lasso.newton.orthant_step`."""
    fits, width = gradient.shape
    if width > WIDEST:
        return None
    out, precision = gradient.new_empty((fits, width)), torch.finfo(gradient.dtype).eps
    parts = (part.contiguous() for part in (lower, gradient, coef, sign, free))
    padded = max(triton.next_power_of_2(width), 32)
    orthant_kernel[(fits,)](
        *parts, out, width, ridge * precision, precision, crossings, padded, num_warps=padded**2 // 1024, **LAUNCH
    )
    return out
